import numpy as np
import pytest
from fastfs._kernels.gram_solver import GramSolver
from fastfs._kernels.log_loss import DenseLogLoss
from fastfs._kernels.newton import Newton
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from fastfs import LogisticLasso, lasso_path
from fastfs._core.threads import Workers
from fastfs._engines import newton_models
from fastfs._engines.hessian import Hessian
from fastfs._engines.working_set import DenseColumns

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@given(
    st.integers(0, 999),
    st.sampled_from([1, 3, 11]),
    st.sampled_from([7, 1023, 1025, 5001]),
    st.sampled_from([0.1, 0.9]),
)
def test_loss_gradient_and_hessian_follow_the_equations(seed, K, n, share):
    rng = np.random.default_rng(seed)
    cells, codes = rng.normal(size=(19, n)), rng.integers(0, max(K, 2), n)
    weights = rng.random(n) * (rng.random(n) < 0.8)
    slots, classes = np.divmod(rng.permutation(19 * K)[: int(share * 19 * K) + 1], K)
    w = rng.normal(size=len(slots)) / 3
    loss = DenseLogLoss(codes, weights, classes, K, cells, slots, np.ones(len(w)))
    Newton(1).focus(loss, w, np.zeros(len(w), bool), np.zeros((2, len(w))))

    x = cells[slots]
    scores = ((classes == np.arange(K)[:, None]) * w) @ x
    logs = special.log_softmax(np.vstack([0 * scores, scores]) if K == 1 else scores, axis=0)
    own = classes + (K == 1)
    P = np.exp(logs)[own]
    assert_allclose(loss.value, -weights @ logs[codes, np.arange(n)], rtol=1e-12)
    assert_allclose(loss.g, (x * ((codes == own[:, None]) - P)) @ weights, atol=1e-10)
    H = (x * P * weights) @ x.T * (own == own[:, None]) - (x * P * weights) @ (x * P).T
    for first in {0, len(w) // 2, len(w) - 1}:
        rows = Hessian(loss.spread, loss.shares, weights).last_rows(
            DenseColumns(cells, Workers()), slots, classes, first
        )
        assert_allclose(rows, H[first:], rtol=1e-7, atol=1e-9)


@given(st.integers(0, 999))
def test_a_factor_serves_a_solver_with_other_coordinates(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(60, 30)) + rng.normal(size=(60, 1)), rng.normal(size=60)

    def solver_on(some):
        A = X[:, some]
        return GramSolver(
            A.T @ A,
            A.T @ y,
            np.zeros(len(some), np.uint8),
            np.outer([1.0, 0], np.ones(len(some))),
            y @ y,
        )

    old, staying = solver_on(np.arange(20)), np.flatnonzero(rng.random(20) < 0.7)
    old.solve(1, 1e-10, 100)
    some = np.concatenate([staying, np.arange(20, 30)])
    new, fresh = solver_on(some), solver_on(some)
    new.take_factor(old, staying)
    for solver in new, fresh:
        solver.start_from(np.concatenate([old.point[staying], np.zeros(10)]))
        assert solver.solve(1, 1e-10, 100)
    assert new.n_sweeps == fresh.n_sweeps  # a wrong factor would be made up for by sweeps
    assert_allclose(new.point, fresh.point, atol=1e-9)


def classes_problem(n, p, K):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    return X, (X[:, :6] @ rng.normal(size=(6, K)) + rng.gumbel(size=(n, K))).argmax(axis=1)


@pytest.mark.parametrize("l1_ratio", [1, 0.6])
@pytest.mark.parametrize("shape", [(900, 40, 7), (150, 500, 5), (1500, 130, 2)])
def test_a_path_of_kept_models_meets_the_optimality_conditions(shape, l1_ratio, monkeypatch):
    X, y = classes_problem(*shape)
    firsts, last_rows = [], Hessian.last_rows
    monkeypatch.setattr(Hessian, "last_rows", lambda *a: firsts.append(a[-1]) or last_rows(*a))
    path = lasso_path(X, y, 40, eps=0.005, loss="logistic", l1_ratio=l1_ratio, tol=1e-9)
    assert any(firsts)  # models were grown
    for place, alpha in enumerate(path.alphas):
        W = path.coefs[..., place].reshape(-1, X.shape[1]).T
        scores = X @ W + path.intercepts[..., place]
        two = shape[2] == 2
        P = special.expit(scores) if two else special.softmax(scores, axis=1)
        pull = X.T @ (np.eye(shape[2])[y][:, int(two) :] - P) / len(y) - alpha * (1 - l1_ratio) * W
        assert abs(pull).max() <= alpha * l1_ratio + 1e-6
        assert_allclose(pull[W != 0], alpha * l1_ratio * np.sign(W[W != 0]), atol=1e-6)


def test_a_model_too_large_for_a_matrix_gives_the_same_fit(monkeypatch):
    X, y = classes_problem(200, 60, 3)
    expected = LogisticLasso(0.01, tol=1e-10).fit(X, y)
    monkeypatch.setattr(newton_models, "MOST_GRAM", 10)
    assert_allclose(LogisticLasso(0.01, tol=1e-10).fit(X, y).coef_, expected.coef_, atol=1e-6)
