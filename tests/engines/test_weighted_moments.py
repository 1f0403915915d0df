import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastfs import Lasso
from fastfs._core.threads import Workers
from fastfs._engines.moments import moments

FORMS = [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["diagonal", "pooled", "per_class"])
@pytest.mark.parametrize("n_classes", [1, 3])
@pytest.mark.parametrize(("stray", "offset"), [(1e7, 0), (0, 1e7)])
def test_far_rows_of_little_weight_cost_no_digits(form, kind, n_classes, stray, offset, rng):
    X, weights, codes = rng.normal(size=(3000, 9)), rng.random(3000), np.arange(3000) % n_classes
    X[:3] += stray
    X += offset
    weights[:3] = 1e-25
    found = moments(form(X), kind, Workers(), codes, weights)
    parts = [(X[codes == c] - offset, weights[codes == c]) for c in range(n_classes)]
    expected = sum(w.sum() * np.cov(rows.T, aweights=w, ddof=0) for rows, w in parts)
    assert_allclose(found.variances, expected.diagonal() / weights.sum(), rtol=1e-11)


@pytest.mark.parametrize("form", FORMS)
def test_a_fit_ignores_an_outlier_that_was_all_but_weighted_out(form, rng):
    X, weights = rng.normal(size=(500, 9)), rng.random(500)
    y = X[:, 0] + rng.normal(size=500)
    X[0], weights[0] = 1e9, 1e-40
    found, expected = Lasso(0.01).fit(form(X), y, weights), Lasso(0.01)
    assert_allclose(found.coef_, expected.fit(X[1:], y[1:], weights[1:]).coef_, atol=1e-9)
