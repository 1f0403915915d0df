from functools import partial

import numpy as np
import pytest

from fastfs import PCA, KarhunenLoeve


@pytest.mark.parametrize(
    "cls",
    [
        PCA,
        partial(KarhunenLoeve, matrix="covariance"),
        partial(KarhunenLoeve, matrix="second_moment"),
    ],
)
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("n", "p", "k"), [(301, 40, 9), (95, 701, 90), (400, 300, 290)])
def test_float32_rows_far_from_the_origin_keep_their_digits(cls, order, n, p, k, rng):
    X = np.array(rng.normal(size=(n, p)) + rng.uniform(-1e5, 1e5, p), np.float32, order=order)
    model = cls(k).fit(X)
    expected = model.transform(X.astype(float))
    found = model.transform(X)
    assert found.dtype == np.float32
    assert (abs(found - expected).max(axis=0) < 1e-5 * abs(expected).max(axis=0)).all()
    X[n // 2, p - 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.transform(X)


@pytest.mark.parametrize("cls", [PCA, partial(PCA, whiten=True), KarhunenLoeve])
def test_small_components_beside_large_ones_keep_their_digits(cls, rng):
    X = rng.normal(size=(500, 3)) @ rng.normal(0, 1e3, (3, 60)) + rng.normal(1e5, 0.1, (500, 60))
    X = X.astype(np.float32)
    model = cls(20).fit(X)
    expected = model.transform(X.astype(float))
    assert (abs(model.transform(X) - expected) <= 1e-6 * abs(expected).max(axis=0)).all()


def test_rows_that_overflow_float32_sums_stay_finite(rng):
    model = PCA(12).fit(rng.normal(-1e38, 1e36, (200, 300)).astype(np.float32))
    X = model.inverse_transform(np.zeros((100, 12), np.float32))
    X[:, 0] = 3e38
    assert np.allclose(model.transform(X), model.transform(X.astype(float)), rtol=1e-5)
