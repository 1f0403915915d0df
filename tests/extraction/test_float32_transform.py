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
