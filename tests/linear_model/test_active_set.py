"""Columns that agree in their leading digits, where the answer lies in the rest."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastfs import Lasso, LassoCV, LogisticLasso, Ridge, lasso_path
from fastfs._engines import active_set

pytestmark = pytest.mark.filterwarnings("error")
SHAPES = [(40, 500), (900, 30), (300, 260)]


def problem(rng, n, p):
    X = rng.normal(size=(n, p))
    return X, X[:, 1:4] @ [2, -3, 1.5] + 0.3 * rng.normal(size=n)


def with_sentinels(X, size):
    return np.vstack([np.full(X.shape[1], size), X[1:]])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [1e7, 999_999_999])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5}, {"fit_intercept": False}])
def test_a_row_of_sentinels_only_ties_the_sum_of_the_weights(form, shape, size, options, rng):
    X, y = problem(rng, *shape)
    expected = Lasso(0.1, **options).fit(with_sentinels(X, 1e4), y).coef_
    found = Lasso(0.1, **options).fit(form(with_sentinels(X, size)), y).coef_
    assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_free_indicator_takes_a_row_of_sentinels_out(shape, rng):
    X, y = problem(rng, *shape)
    n, alphas, weights = len(y), np.array([1, 0.3, 0.1]), np.arange(shape[1]) > 0
    expected = lasso_path(X[1:, 1:], y[1:], alphas=alphas * n / (n - 1), tol=1e-10).coefs
    X = with_sentinels(X, 1e9)
    X[:, 0] = np.arange(n) == 0
    found = lasso_path(X, y, alphas=alphas, penalty_weights=weights).coefs
    assert_allclose(found[1:], expected, atol=1e-5)


def test_durations_are_found_between_times(rng):
    X, y = problem(rng, 500, 12)
    start = 1e8 * rng.normal(size=500)
    X[:, 0], X[:, 1] = start, start + X[:, 1]
    for model in Lasso(0.01), LassoCV([0.01, 0.3]):
        assert_allclose(model.fit(X, y).coef_[:4], [-2, 2, -3, 1.5], atol=0.08)


def test_a_wide_logistic_ridge_finds_the_difference_of_two_large_columns_or_warns(rng):
    X, y = problem(rng, 300, 600)
    start = X[:, 0].copy()

    def weights(size):
        cells = np.column_stack([size * start, size * start + X[:, 1], X[:, 2:]])
        return LogisticLasso(0.02, l1_ratio=0).fit(cells, y > 0).coef_[0, 1:4]

    assert_allclose(weights(1e4), weights(100), atol=0.02)
    with pytest.warns(ConvergenceWarning, match="leading digits"):
        weights(1e5)


def test_the_logistic_loss_names_what_it_cannot_resolve(rng):
    X, y = problem(rng, 500, 12)
    X[:, 0] *= 1e9
    X[:, 1] += X[:, 0]
    with pytest.warns(ConvergenceWarning, match="leading digits"):
        LogisticLasso().fit(X, y > 0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1e6, 1e7, 1e9])
def test_ridge_under_a_row_of_sentinels(form, size, rng):
    X, y = problem(rng, 2000, 30)
    X = with_sentinels(X, size)
    stacked = np.vstack([X - X.mean(axis=0), np.eye(30)])
    expected = np.linalg.lstsq(stacked, np.append(y - y.mean(), np.zeros(30)))[0]
    assert_allclose(Ridge().fit(form(X), y).coef_, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(900, 250), (250, 600)])
@pytest.mark.parametrize("twins", [False, True])
def test_conjugate_gradients_go_on_under_large_columns_that_agree(shape, twins, rng):
    X, y = problem(rng, *shape)
    if twins:
        X[:, :2] += 1e9 * rng.normal(size=(len(X), 1))
    else:
        X = with_sentinels(X, 1e9)
    stacked = np.vstack([X - X.mean(axis=0), np.eye(shape[1])])
    expected = np.linalg.lstsq(stacked, np.append(y - y.mean(), np.zeros(shape[1])), 1e-15)[0]
    assert_allclose(Ridge().fit(sparse.csr_array(X), y).coef_, expected, atol=1e-3)


@pytest.mark.parametrize("alpha", [1, 1e-6, 1e-20, 0])
def test_conjugate_gradients_owe_nothing_to_a_column_s_distance_from_zero(alpha, rng):
    X, y = problem(rng, 250, 600)
    expected = Ridge(alpha).fit(X, y)
    X[:, 1] += 1e8
    found = Ridge(alpha).fit(sparse.csr_array(X), y)
    assert_allclose(found.coef_, expected.coef_, atol=1e-6)


def test_the_rounding_of_float32_shares_is_no_signal(rng):
    X = rng.dirichlet(np.ones(8), 500).astype(np.float32)
    y = X @ np.arange(8) + rng.normal(size=500)
    assert abs(Lasso(0).fit(X, y).coef_).max() < 2e4
    assert LogisticLasso(1e-13).fit(X, y > 3.5).dual_gap_ < 1e-6


def test_free_powers_of_a_year_bring_no_warning(rng):
    X, y = problem(rng, 500, 8)
    X[:, 5:] = rng.integers(1990, 2021, (500, 1)) ** np.arange(1.0, 4)
    assert LogisticLasso(penalty_weights=np.arange(8) < 5).fit(X, y > 0).dual_gap_ < 1e-6


def test_too_few_iterations_are_named_as_the_cause(rng):
    X = rng.uniform(0, 10, (300, 1)) ** np.arange(1, 9)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        Lasso(1e-3, max_iter=1).fit(X, np.sin(X[:, 0]))


@example(shape=(50, 8), alpha=0.003, l1_ratio=1, positive=False, seed=35)  # a free copy
@given(
    shape=st.sampled_from([(9, 30), (50, 8), (30, 30), (60, 230)]),
    alpha=st.sampled_from([0.003, 0.1, 1]),
    l1_ratio=st.sampled_from([1, 0.6, 0]),
    positive=st.booleans(),
    seed=st.integers(0, 999),
)
def test_it_agrees_with_coordinate_descent(shape, alpha, l1_ratio, positive, seed):
    rng = np.random.default_rng(seed)
    X, y = problem(rng, *shape)
    X[:, 5], X[:, 6] = X[:, 1], 3
    weights = rng.choice([0.5, 1, 1, np.inf], shape[1])
    weights[rng.choice(8, seed % 3)] = 0
    rows = rng.integers(0, 4, len(y)) + (np.arange(len(y)) < 5)
    model = Lasso(alpha, l1_ratio=l1_ratio, positive=positive, penalty_weights=weights, tol=1e-12)
    expected = model.fit(X, y, rows).predict(X)[rows > 0]
    with patch.object(active_set, "_MOST_CANCELLED", -1):
        assert_allclose(model.fit(X, y, rows).predict(X)[rows > 0], expected, atol=1e-4)
