import numpy as np
import pytest
from fastfs._kernels.gram_solver import GramSolver
from fastfs._kernels.log_loss import DenseLogLoss
from fastfs._kernels.newton import Newton
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

from fastfs import LogisticLasso, lasso_path
from fastfs._core.threads import Workers
from fastfs._engines import newton_models
from fastfs._engines.hessian import Hessian
from fastfs._engines.working_set import DenseColumns
from fastfs._kernels.row_losses import PAD

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


@given(
    st.integers(0, 999),
    st.sampled_from([1, 3, 11]),
    st.sampled_from([7, 1023, 1025, 5001, 40_003]),
    st.sampled_from([0.1, 0.9]),
)
def test_loss_gradient_and_hessian_follow_the_equations(seed, K, n, share):
    rng = np.random.default_rng(seed)
    cells, codes = rng.normal(size=(19, n)), rng.integers(0, max(K, 2), n)
    weights = rng.random(n) * (rng.random(n) < 0.8)
    slots, classes = np.divmod(rng.permutation(19 * K)[: int(share * 19 * K) + 1], K)
    w = rng.normal(size=len(slots)) / 3
    rows, columns = np.pad([codes, weights], [(0, 0), (0, PAD)]), DenseColumns(cells, Workers())
    loss = DenseLogLoss(rows, classes, K, columns, slots, np.ones(len(w)))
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
        rows = Hessian(loss.spread, loss.shares, weights).last_rows(columns, slots, classes, first)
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


@pytest.mark.parametrize("K", [1, 3])
@pytest.mark.parametrize("margin", [-700, -40, -1e-9, 0, 0.35, 0.88, 5, 30, 150])
def test_the_loss_of_a_row_keeps_its_digits(margin, K):
    rows, columns = (
        np.pad([[1.0], [1]], [(0, 0), (0, PAD)]),
        DenseColumns(np.ones((1, 1)), Workers()),
    )
    loss = DenseLogLoss(rows, np.array([K // 2]), K, columns, np.array([0]), np.ones(1))
    Newton(1).focus(loss, np.array([margin], float), np.zeros(1, bool), np.zeros((2, 1)))
    odds = margin - np.log(max(K - 1, 1))
    assert_allclose(loss.value, -special.log_expit(odds), rtol=1e-14, atol=3e-16 * (K > 1))
    assert_allclose(loss.g, special.expit(-odds), rtol=1e-13)


@given(
    seed=st.integers(0, 999),
    shape=st.sampled_from([(200, 37), (40, 110)]),
    K=st.sampled_from([2, 3, 4]),
    l1_ratio=st.sampled_from([0, 0.1, 0.6, 1]),
    shared=st.sampled_from([0, 2]),
    positive=st.booleans(),
    fit_intercept=st.booleans(),
)
def test_a_model_too_large_for_a_matrix_gives_the_same_fit(seed, shape, K, shared, **options):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape) + shared * rng.normal(size=(shape[0], 1))
    y = (X[:, :6] @ rng.normal(size=(6, K)) + rng.gumbel(size=(shape[0], K))).argmax(axis=1)
    y[: 2 * K], weights = np.arange(2 * K) % K, rng.integers(0, 3, shape[0])
    weights[: 2 * K], scales = 1, rng.lognormal(size=shape[1])
    model = LogisticLasso(0.02, tol=1e-10, penalty_weights=scales, **options)
    expected = model.fit(X * scales, y, weights).predict_proba(X * scales)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(newton_models, "MOST_GRAM", 3)
        model.fit(X * scales, y, weights)
    assert_allclose(model.predict_proba(X * scales)[weights > 0], expected[weights > 0], atol=1e-4)
    assert (model.coef_ >= 0).all() or not options["positive"]


@pytest.mark.parametrize("kind", ["unlike", "alike", "sparse"])
@pytest.mark.parametrize("K", [2, 5])
def test_a_wide_ridge_agrees_with_scikit_learn_without_a_hessian(K, kind, monkeypatch):
    X, y = classes_problem(120, 900, K)
    if kind != "alike":
        X -= X.mean(axis=1, keepdims=True)
    if kind == "sparse":
        X = sparse.csr_array(X * (X > 2))
    monkeypatch.delattr(Hessian, "last_rows")
    model = LogisticLasso(0.05, l1_ratio=0, tol=1e-12).fit(X, y)
    peer = LogisticRegression(alpha=6, solver="newton-cg", tol=1e-11).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-6)


def test_a_warm_start_from_a_lasso_reaches_the_ridge():
    X, y = classes_problem(120, 900, 4)  # the lasso's classes do not add up to zero, as these must
    model = LogisticLasso(0.02, tol=1e-12, warm_start=True).fit(X, y).set_params(l1_ratio=0)
    expected = LogisticLasso(0.02, l1_ratio=0, tol=1e-12).fit(X, y)
    assert_allclose(model.fit(X, y).coef_, expected.coef_, atol=1e-6)


def test_threads_do_not_change_a_fit():
    X, y = classes_problem(4001, 150, 4)
    one, two = (LogisticLasso(0.002, l1_ratio=0.2, n_jobs=n).fit(X, y) for n in (1, 2))
    assert (one.coef_ == two.coef_).all()


def test_quasi_newton_steps_leave_enough_of_max_iter_for_hessians():
    X, y = classes_problem(2000, 600, 2)
    X = X.cumsum(axis=1).cumsum(axis=1)
    assert LogisticLasso(1e-4, l1_ratio=0, max_iter=40).fit(X, y).dual_gap_ < 2.5e-7
