"""The choice of alpha by cross-validation."""

from typing import Any

import numpy as np
from scipy import special

from fastfs._core.table import take_columns
from fastfs._engines.descent import Penalty, Solution, stacked
from fastfs._engines.path import Path
from fastfs.linear_model._problem import Problem, warn_unless_converged


def cross_validate(
    problem: Problem, path: Path, alphas: Any, eps: float | None, folds: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The grid and its errors. Left open on tall data, it goes on while the error falls."""
    grid = problem.grid(path, alphas, eps)
    errors = _fold_errors(problem, path.penalty, grid, folds)
    step = grid[-1] / (grid[max(len(grid) - 2, 0)] or 1)
    open_ended = (
        eps is None and np.ndim(alphas) == 0 and problem.table.shape[0] >= problem.table.shape[1]
    )
    while open_ended and step < 1 and grid[-1] > 1e-9 * grid[0]:
        means = errors.mean(axis=1)
        if (
            means.argmin() < len(grid) - 1
            or means[-1] > means[-2] * step**0.03
            or means[-1] < 1e-3 * means[0]
        ):
            break
        more = grid[-1] * step ** np.arange(1, max(int(np.log(0.05) / np.log(step)), 1) + 1)
        grid = np.append(grid, more)
        errors = np.vstack([errors, _fold_errors(problem, path.penalty, more, folds)])
    return grid, errors


def _fold_errors(problem: Problem, penalty: Penalty, alphas: np.ndarray, folds: Any) -> np.ndarray:
    """The mean squared error or log loss on each fold's test rows, as (alphas, folds)."""
    n, y = problem.table.shape[0], problem.target.values
    weights = np.ones(n) if problem.weights is None else problem.weights

    def validate(fold: Any) -> tuple[np.ndarray, list[Solution], float]:
        train, test = fold
        path = Path(problem.loss(train), penalty)
        solutions = []
        for solution in path.follow(alphas):
            solutions.append(solution)
            if problem.workers.stopping():
                break
        worst = max(solutions, key=lambda solution: solution.gap)
        return _errors(problem, solutions, test, weights[test]), [worst], path.gap_wanted

    if problem.target.n_classes:  # no alpha can predict a class that the fold never saw
        seen = [
            np.bincount(y[train], weights[train], problem.target.n_classes) > 0
            for train, _ in folds
        ]
        folds = [
            (train, test[known[y[test]]])
            for (train, test), known in zip(folds, seen, strict=True)
            if known.sum() > 1
        ]
    folds = [(train, test) for train, test in folds if weights[train].any() and weights[test].any()]
    if not folds:
        raise ValueError("No fold has enough to train and test on. Check cv and sample_weight.")
    # On a small table most of a fold's time is Python's, which threads would only contend for.
    cost = 8.0 * problem.table.values.size
    results = problem.workers.map(validate, folds, cost, blas=True, label="folds")
    for _, solutions, gap_wanted in results:
        warn_unless_converged(solutions, gap_wanted)
    return np.column_stack([errors for errors, *_ in results])


def _errors(
    problem: Problem, solutions: list[Solution], test: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    X, y = problem.table.values, problem.target.values[test]
    intercepts = np.array([solution.intercepts for solution in solutions])
    K = intercepts.shape[1]
    used = np.unique(np.concatenate([solution.coordinates for solution in solutions]) // K)
    W = stacked(solutions, (K * used[:, None] + np.arange(K)).ravel())
    W = W.reshape(len(solutions), len(used), K).transpose(1, 0, 2)
    if problem.fold_moments:
        errors = problem.fold_moments.errors(test, used, W[..., 0], intercepts[:, 0])
        if errors is not None:
            return errors
    X = X[test[:, None], used] if isinstance(X, np.ndarray) else take_columns(X, used)[test]
    scores = (X @ W.reshape(len(used), len(solutions) * K)).reshape(len(test), -1, K)
    scores += intercepts
    if not problem.target.n_classes:
        errors = (scores[..., 0] - y[:, None]) ** 2
    elif K == 1:
        errors = -special.log_expit(scores[..., 0] * (2 * y[:, None] - 1))
    else:
        errors = -special.log_softmax(scores, axis=2)[np.arange(len(test)), :, y]
    return weights @ errors / weights.sum()


def choose_alpha(errors: np.ndarray, rule: str) -> int:
    """The place of the best alpha, or of the largest within one standard error of it."""
    means = errors.mean(axis=1)
    best = int(means.argmin())
    if rule == "min" or errors.shape[1] < 2:
        return best
    return int(
        np.argmax(means <= means[best] + errors[best].std(ddof=1) / np.sqrt(errors.shape[1]))
    )
