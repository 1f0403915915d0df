"""Sweeps over all the columns. The answer must owe nothing to their rounding."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model

from fastfs import Lasso, lasso_path
from fastfs._core.threads import Workers
from fastfs._engines.path import Path
from fastfs._engines.rounded import rounded_columns
from fastfs._engines.swept import RoundedPath

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
}


@pytest.fixture
def sweeps_alone(monkeypatch):
    monkeypatch.setattr(Path, "follow", lambda *_: pytest.fail("Working sets took over."))


def problem(rng, n=150, p=330, share=0.1):
    X = rng.normal(size=(n, p))
    y = X[:, ::5] @ rng.normal(size=len(X.T[::5])) + rng.normal(size=n)
    return X, y, share * abs(X.T @ (y - y.mean())).max() / n


def relative_gap(model, X, y):
    X, y, w = X - X.mean(axis=0), y - y.mean(), model.coef_
    residual, bar = y - X @ w, len(y) * model.alpha
    dual = residual * min(1, bar / abs(X.T @ residual).max())
    return (residual @ residual / 2 + bar * abs(w).sum() - dual @ (y - dual / 2)) / (y @ y)


@settings(max_examples=30)
@pytest.mark.parametrize(
    ("layout", "dtype"), [*((layout, np.float64) for layout in LAYOUTS), ("rows", np.int8)]
)
@given(st.sampled_from([2, 31, 32, 33, 70]), st.sampled_from([1, 7, 8, 9, 255, 257, 530]))
def test_the_copy_is_the_nearest_integers(layout, dtype, n, p):
    rng = np.random.default_rng(n * p)
    X, weights = LAYOUTS[layout](rng.normal(3, 20, (n, p)).astype(dtype)), rng.dirichlet([1] * n)
    cells = (X - (means := weights @ X)).T * np.sqrt(weights)
    spreads = np.linalg.norm(cells, axis=1) + 1e-9
    found = rounded_columns(X, means, spreads, weights, Workers())
    assert_allclose(found[:, :n], 32_000 * cells / spreads[:, None], atol=0.500001, rtol=0)
    assert not found[:, n:].any()


@pytest.mark.usefixtures("sweeps_alone")
@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-12])
@pytest.mark.parametrize(
    "change",
    [
        LAYOUTS["columns"],
        LAYOUTS["strided"],
        lambda X: X + 1e6,
        lambda X: np.sign(X).astype(np.int8),
        lambda X: X * (abs(X) > 2),
        lambda X: X**5,
        lambda X: X * np.geomspace(0.1, 10, X.shape[1]),
        lambda X: np.where(np.arange(X.shape[1]) % 7, X, 4.1),
    ],
)
def test_the_gap_holds_on_the_table_itself(change, tol, rng):
    X, y, _ = problem(rng)
    X = change(X)
    model = Lasso(0.05 * abs(X.T @ (y - y.mean())).max() / len(y), tol=tol).fit(X, y)
    assert relative_gap(model, X, y) <= tol + 1e-14
    assert_allclose(model.dual_gap_ / y.var(), relative_gap(model, X, y), rtol=1e-3, atol=1e-13)
    assert_allclose(model.predict(X).mean(), y.mean(), atol=1e-7)


@pytest.mark.usefixtures("sweeps_alone")
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}])
@pytest.mark.parametrize("l1_ratio", [1, 0.3])
@pytest.mark.parametrize("shape", [(150, 330), (700, 200), (310, 900)])
def test_weighted_rows_agree_with_scikit_learn(shape, l1_ratio, options, rng):
    X, y, alpha = problem(rng, *shape)
    weights = rng.integers(0, 4, len(y))
    options = {"alpha": alpha / l1_ratio, "l1_ratio": l1_ratio, "tol": 1e-12, **options}
    peer = linear_model.ElasticNet(max_iter=10**5, **options).fit(X, y, weights)
    model = Lasso(**options).fit(X, y, weights)
    assert_allclose(model.coef_, peer.coef_, atol=1e-8)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-8)


@pytest.mark.usefixtures("sweeps_alone")
@pytest.mark.parametrize("units", [(1e-70, 1e70), (1e60, 1e-60), (1e50, 1e50)])
def test_units_change_nothing(units, rng):
    (X, y, alpha), (of_x, of_y) = problem(rng), units
    model = Lasso(alpha * of_x * of_y, tol=1e-12).fit(X * of_x, y * of_y)
    assert_allclose(model.coef_ * of_x / of_y, Lasso(alpha, tol=1e-12).fit(X, y).coef_, atol=1e-8)


@pytest.mark.usefixtures("sweeps_alone")
def test_a_warm_start_drops_what_the_penalty_rules_out(rng):
    X, y, alpha = problem(rng)
    model, factors = Lasso(alpha, tol=1e-10, warm_start=True).fit(X, y), np.ones(330)
    n_cold = model.n_iter_
    assert model.fit(X, y).n_iter_ < n_cold / 3
    factors[:40], factors[45] = np.inf, 0
    options = {"penalty_weights": factors, "positive": True, "tol": 1e-12}
    model.set_params(**options).fit(X, y)
    assert not model.coef_[:40].any()
    assert_allclose(model.coef_, Lasso(alpha, **options).fit(X, y).coef_, atol=1e-7)


def test_working_sets_finish_what_sweeps_cannot(rng, monkeypatch):
    X, y, alpha = problem(rng, share=0.02)
    X[:, 1::2] = X[:, ::2] + 1e-5 * X[:, 1::2]  # twins that rounding cannot tell apart
    gaps, sweep = [], RoundedPath._sweep
    monkeypatch.setattr(
        RoundedPath, "_sweep", lambda path, alpha: gaps.append(sweep(path, alpha) or path.last.gap)
    )
    model = Lasso(alpha, tol=1e-10).fit(X, y)
    assert gaps[0] > 1e-10 * y.var()
    assert relative_gap(model, X, y) <= 1e-10


def test_threads_change_no_digit(rng):
    X, y, alpha = problem(rng, 900, 1100)
    assert_array_equal(*(Lasso(alpha, n_jobs=n_jobs).fit(X, y).coef_ for n_jobs in (1, 3)))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}])
@pytest.mark.parametrize("share", [0.2, 0.006])  # working sets must finish the second
def test_a_small_sparse_table_agrees_with_its_dense_form(form, options, share, rng):
    X, y, _ = problem(rng, 90, 700)
    X, weights, factors = X * (X > 1.8), rng.integers(0, 4, 90), rng.uniform(0.5, 2, 700)
    X[:, 3], factors[:9], factors[9] = 50 + rng.normal(size=90), np.inf, 0
    alpha = share * abs(X.T @ (y - y.mean())).max() / 90
    options = {"penalty_weights": factors, "tol": 1e-13, **options}
    expected = Lasso(alpha, **options).fit(X, y, weights)
    model = Lasso(alpha, warm_start=True, **options)
    for _ in range(2):
        assert_allclose(model.fit(form(X), y, weights).coef_, expected.coef_, atol=1e-5)
        assert_allclose(model.intercept_, expected.intercept_, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, lambda X: sparse.csr_array(X * (X > 2))])
@pytest.mark.parametrize("shape", [(300, 513), (300, 40)])
@pytest.mark.parametrize("factor", [1e6, 1e12, 1e45])
def test_a_warm_start_from_other_units_changes_nothing(factor, shape, form, rng):
    X, y, _ = problem(rng, *shape)
    X = form(X)
    alpha = 0.1 * abs(X.T @ (y - y.mean())).max() / len(y)
    model = Lasso(alpha * factor, tol=1e-12, warm_start=True).fit(X, y * factor)
    expected = Lasso(alpha, tol=1e-12).fit(X, y).coef_
    assert_allclose(model.set_params(alpha=alpha).fit(X, y).coef_, expected, atol=1e-8)


@pytest.mark.parametrize("alpha", [1e-5, 1e-7, 1e-9])
def test_a_tiny_alpha_keeps_no_more_columns_than_rows(alpha, rng):
    X, y, _ = problem(rng, 100, 250)
    X += 2 * rng.normal(size=(100, 1))
    assert np.count_nonzero(Lasso(alpha).fit(X, y).coef_) < 100


def test_a_short_and_full_sparse_table_makes_no_square_matrix(rng):
    X, y = sparse.random_array((20, 3900), density=0.3, rng=rng, format="csr"), rng.normal(size=20)
    model = Lasso(0.1 * abs(X.T @ (y - y.mean())).max() / 20).fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3900**2


@pytest.mark.parametrize("options", [{}, {"positive": True}, {"l1_ratio": 0.4}])
def test_a_short_path_on_a_small_sparse_table_agrees_with_its_dense_form(options, rng):
    X, y, _ = problem(rng, 200, 700)
    X *= X > 2.2
    found, expected = (
        lasso_path(table, y, 12, eps=0.02, tol=1e-13, **options)
        for table in (sparse.csr_array(X), X)
    )
    assert_allclose(
        X @ found.coefs + found.intercepts, X @ expected.coefs + expected.intercepts, atol=1e-5
    )


@pytest.mark.parametrize("options", [{}, {"positive": True}, {"l1_ratio": 0.4}])
@pytest.mark.parametrize(("alike", "share"), [(0, 0.01), (3, 0.1), (3, 0.005)])
def test_a_larger_sparse_table_agrees_with_its_dense_form(options, alike, share, rng):
    X, y, _ = problem(rng, 1500, 900)
    X = (X + alike * rng.normal(size=(1500, 1))) * (rng.random(X.shape) < 0.11)
    y += X[:, :30].sum(axis=1)
    model = Lasso(share * abs(X.T @ (y - y.mean())).max() / len(y), tol=1e-12, **options)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(sparse.csr_array(X), y).coef_, expected, atol=1e-5)
