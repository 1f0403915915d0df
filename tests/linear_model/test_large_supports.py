"""Working sets large enough for sweeps over dense columns, and for Newton's steps on the rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastfs import Lasso, LassoSelector, Ridge, lasso_path
from fastfs._core.threads import Workers
from fastfs._engines.dual_newton import DualNewton
from fastfs._engines.working_set import DenseColumns

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def table(rng, n, p, shared):
    X = rng.normal(2, 1, (n, p)) + shared * rng.normal(size=(n, 4)) @ rng.normal(size=(4, p))
    return X, X[:, ::5] @ rng.normal(size=len(X.T[::5])) + rng.normal(size=n)


def assert_optimal(pulls, w, l1, positive, atol):
    assert_allclose(pulls[w != 0], (l1 * np.sign(w))[w != 0], atol=atol, rtol=0)
    assert ((pulls if positive else abs(pulls)) <= l1 + atol).all()
    assert not positive or (w >= 0).all()


@settings(max_examples=12)
@pytest.mark.parametrize("l1_ratio", [1, 0.9, 0.3, 0.02, 0])
@given(
    st.integers(0, 999),
    st.sampled_from([(70, 900), (260, 330), (200, 700)]),
    st.sampled_from([0, 0.5, 3]),
    st.sampled_from([0.1, 0.003]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_one_alpha(l1_ratio, seed, shape, shared, share, flags):
    rng, (positive, weighted, free) = np.random.default_rng(seed), flags
    X, y = table(rng, *shape, shared)
    weights, factors = (rng.uniform(0.2, 2, size) ** weighted for size in shape)
    factors[0] *= not free
    alpha = share * y.std() / max(l1_ratio, 0.1)
    options = {"l1_ratio": l1_ratio, "positive": positive, "penalty_weights": factors}
    model = Lasso(alpha, tol=1e-12, **options).fit(X, y, weights)
    w, penalties = model.coef_, alpha * factors
    pulls = X.T @ (weights * (y - model.predict(X))) / weights.sum()
    pulls -= (1 - l1_ratio) * penalties * w
    assert_optimal(pulls, w, l1_ratio * penalties, positive, 1e-5 * y.std())


@pytest.mark.parametrize("shared", [0, 3])
def test_a_path_with_more_columns_than_rows(shared, rng):
    X, y = table(rng, 80, 1200, shared)
    X, y = X - X.mean(axis=0), y - y.mean()
    alphas, coefs = lasso_path(X, y, l1_ratio=0.02, alphas=30, tol=1e-10)[:2]
    assert np.count_nonzero(coefs[:, -1]) > 300
    for alpha, w in zip(alphas, coefs.T, strict=True):
        pulls = X.T @ (y - X @ w) / 80 - 0.98 * alpha * w
        assert_optimal(pulls, w, 0.02 * alpha, False, 1e-5 * alpha)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("shared", [0, 3])
def test_newtons_steps_need_no_sweep_after_them(shared, positive, rng):
    X, y = table(rng, 50, 400, shared)
    weights, penalties, w = rng.dirichlet(np.ones(50)), rng.uniform(0.5, 2, (2, 400)), np.zeros(400)
    columns, c = DenseColumns(X.T.copy(), Workers()), X.T @ (weights * y)
    dual = DualNewton(columns, weights, c, np.full(400, positive), penalties * [[0.05], [1]])
    for alpha in 30, 3, 1:
        w = dual.solve(alpha, w)
        pulls = X.T @ (weights * (y - X @ w)) - alpha * penalties[1] * w
        assert_optimal(pulls, w, 0.05 * alpha * penalties[0], positive, 1e-8)


def test_sweeps_stop_at_max_iter(rng):
    with pytest.warns(ConvergenceWarning):
        model = Lasso(0.01, max_iter=2).fit(*table(rng, 260, 330, 0))
    assert model.n_iter_ == 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("own", "share", "max_iter"), [(0.5, 1e-3, 1000), (0.1, 1e-4, 20)])
def test_columns_that_share_a_factor_converge(own, share, max_iter, seed):
    rng = np.random.default_rng(seed)
    G = rng.normal(size=(100, 3000))
    y = G[:, :30] @ rng.normal(size=30) + rng.normal(size=100)
    X = own * G + rng.normal(size=(100, 1))
    alpha = share * abs((X - X.mean(axis=0)).T @ y).max() / 100
    model = Lasso(alpha, max_iter=max_iter).fit(X, y)
    assert np.count_nonzero(model.coef_) < 100
    assert_optimal(X.T @ (y - model.predict(X)) / 100, model.coef_, alpha, False, 1e-3 * alpha)


@pytest.mark.parametrize("shared", [0, 3])
def test_a_ridge_is_exact_in_a_few_iterations(shared, rng):
    X, y = table(rng, 250, 1200, shared)
    expected = Ridge(2.5).fit(X, y).coef_
    found = Lasso(0.01, l1_ratio=0, max_iter=5).fit(X, y).coef_
    assert_allclose(found, expected, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("alpha", [0, 1e-12])
def test_a_wide_table_needs_no_svd_for_a_tiny_alpha(alpha, monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 200)) + 3, rng.normal(size=30)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    monkeypatch.setattr(np.linalg, "svd", lambda *_, **__: pytest.fail("It took an SVD."))
    assert_allclose(Ridge(alpha).fit(X, y).coef_, expected, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("options", "n_classes"),
    [({}, 0), ({"positive": True}, 0), ({"loss": "logistic"}, 2), ({"loss": "logistic"}, 3)],
)
def test_copies_of_columns_change_no_path(options, n_classes, form, rng):
    X = rng.binomial(2, 0.1, (80, 450)).astype(float)
    y = X[:, :30].sum(axis=1) + rng.normal(size=80)
    y = y.argsort().argsort() * n_classes // 80 if n_classes else y
    negated = 2 - X
    if options.get("positive"):  # a negated column is then no copy
        X[:, -50:], negated = negated[:, :50], negated[:, :0]
    repeated = np.hstack([X, negated, X[:, rng.permutation(450)]])
    found, expected = (
        lasso_path(form(table), y, 15, eps=0.03, tol=1e-11, **options) for table in (repeated, X)
    )
    assert not found.coefs[..., 450:, :].any()
    assert_allclose(found.coefs[..., :450, :], expected.coefs, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("count", [12, None])
@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("shape", [(600, 40), (120, 300)])
def test_a_selection_spends_no_place_on_a_copy(shape, classes, count, form, rng):
    X = rng.normal(size=shape)
    y = X[:, :20] @ np.geomspace(3, 0.5, 20) + rng.normal(size=len(X))
    y = y > 0 if classes else y
    found, expected = (
        LassoSelector(count).fit(form(table), y).get_support(indices=True)
        for table in (np.hstack([X, 7 - 1e3 * X, X[:, ::-1]]), X)
    )
    assert found.max() < shape[1]
    assert count is None or found.tolist() == expected.tolist()


@pytest.mark.parametrize("offset", [1e4, 1e6, 1.7e9])
def test_a_copy_far_from_zero_is_found(offset, rng):
    X = rng.integers(0, 20, (200, 6)).astype(float)
    y, X[:, 5] = X[:, :3] @ [3, 2, 1] + 5 * rng.normal(size=200), X[:, 0] + offset
    assert LassoSelector(3).fit(X, y > np.median(y)).get_support(indices=True).tolist() == [0, 1, 2]


def test_a_tall_table_with_few_entering_has_its_copies_found(rng):
    X = rng.normal(size=(40_000, 300))
    X[:, 200:] = X[:, :100]
    y = X[:, :6] @ np.arange(1, 7) + rng.normal(size=len(X))
    assert LassoSelector(6).fit(X, y).get_support(indices=True).tolist() == list(range(6))
