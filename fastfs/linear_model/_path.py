"""The whole regularisation path."""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.limits import require_memory
from fastfs._core.params import check_params, one_of
from fastfs._core.progress import progress_bar
from fastfs._core.table import read_table
from fastfs._core.target import read_target, read_weights
from fastfs._core.threads import Workers
from fastfs._engines.descent import Penalty
from fastfs.linear_model._problem import RULES, Problem, read_penalty_weights, warn_unless_converged


class LassoPath(NamedTuple):
    alphas: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    dual_gaps: np.ndarray


def lasso_path(
    X: Any,
    y: Any,
    alphas: Any = 100,
    *,
    loss: str = "squared",
    eps: float | None = 1e-3,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    positive: bool = False,
    penalty_weights: Any = None,
    sample_weight: Any = None,
    tol: float = 1e-6,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> LassoPath:
    """Solve :class:`Lasso` or :class:`LogisticLasso` for many alphas, each from the last.

    A path costs a few dozen passes over X, and dense algebra on the columns in use.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    alphas : int or list of float, default=100
        A count is spaced evenly in log scale, down from the least alpha that gives all zeros.
    loss : {"squared", "logistic"}, default="squared"
    eps : float, default=1e-3
        The ratio of the last such alpha to the first.
    l1_ratio, fit_intercept, positive, penalty_weights, tol, max_iter : optional
        As in :class:`Lasso`.
    sample_weight : array of shape (n_samples,), optional
    n_jobs : int, optional
    verbose : bool, default=False

    Returns
    -------
    LassoPath
        ``alphas``, largest first; ``coefs`` of shape (n_features, n_alphas); ``intercepts`` and
        ``dual_gaps``. With three classes or more, coefs and intercepts have a first axis for them.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> path = lasso_path(*load_diabetes(return_X_y=True), alphas=[3, 1, 0.1])
    >>> (path.coefs != 0).sum(axis=0).tolist()
    [0, 3, 7]
    """
    check_params(locals(), {**RULES, "loss": one_of("squared", "logistic")})
    table = read_table(X, chunked=loss == "squared")
    table.require_numbers()
    n, p = table.shape
    target = read_target(y, n, "regression" if loss == "squared" else "classes", loss != "squared")
    penalty = Penalty(read_penalty_weights(penalty_weights, p), l1_ratio, positive, tol, max_iter)
    problem = Problem(
        table, target, read_weights(sample_weight, n), fit_intercept, penalty, Workers(n_jobs)
    )
    path = problem.path(lambda path: problem.grid(path, alphas, eps)[-1])
    grid, K = problem.grid(path, alphas, eps), path.loss.n_outputs
    require_memory(8 * p * K * len(grid), "The coefficients", "Ask for fewer alphas.")
    coefs, solutions = np.zeros((len(grid), p * K), table.float_dtype), []
    with progress_bar(verbose, len(grid), "alphas") as advance:
        for row, solution in zip(coefs, path.follow(grid), strict=True):
            row[solution.coordinates] = solution.values
            solutions.append(solution)
            advance()
    warn_unless_converged(solutions, path.gap_wanted)
    coefs = coefs.reshape(len(grid), p, K).T
    intercepts = np.array([s.intercepts for s in solutions]).T
    gaps = np.array([solution.gap for solution in solutions])
    return LassoPath(
        grid, coefs if K > 1 else coefs[0], intercepts if K > 1 else intercepts[0], gaps
    )
