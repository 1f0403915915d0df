"""Which columns of a tall table will enter a path, as a first look suggests."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from fastfs._core.table import Table
from fastfs._core.threads import Workers, serial_blas
from fastfs._engines.descent import Loss, Penalty
from fastfs._engines.gram_rows import PASS, WHOLE, Forecast
from fastfs._engines.path import Path
from fastfs._engines.squared import Squared, gram_is_cheap

_LEAST_WORK = 5e8  # n p²; with less, the whole matrix is as quick
_LEAST_ROWS, _SAMPLED_WORK = 32_000, 3e9  # on less, a sample would not repay its own path
_NEAR = 0.7  # without one, a column is expected if its pull from zero is this share of alpha
_RUN = 72  # rows that are sampled together, so that each cache line is used whole
_MOST_COLUMNS = 128  # with more, a working set checked by its residuals is as quick
_STRAYS = 2  # columns that may enter the sample's path by chance
_STEP = 0.56  # from one alpha to the next


def forecast(
    table: Table,
    y: np.ndarray,
    weights: Any,
    fit_intercept: bool,
    workers: Workers,
    penalty_of: Callable[[Loss], Penalty],
    lowest_of: Callable[[Path], float],
    count: float = np.inf,
    from_zero: bool = False,
) -> Forecast | None:
    """None unless few will enter, down to the lowest alpha or until there are ``count``.

    A table that is too small to sample is judged by its pulls ``from_zero``, or not at all.
    """
    X, (n, p) = table.values, table.shape
    most = 0.8 * (WHOLE * p - 2 * PASS)
    if not isinstance(X, np.ndarray) or n * p * p < _LEAST_WORK or most < 16:
        return None
    if n < _LEAST_ROWS or n * p * p < _SAMPLED_WORK:
        if not from_zero:
            return None
        loss = Squared(table, y, weights, fit_intercept, workers, whole=False)
        path = Path(loss, penalty_of(loss))
        pulled = path.pulls >= _NEAR * path.penalty.l1_ratio * lowest_of(path)
        columns = np.union1d(pulled.nonzero()[0], path.free)
        return Forecast(columns, loss.means) if len(columns) <= most else None
    if not gram_is_cheap(table):
        most = min(most, _MOST_COLUMNS)
    starts = np.linspace(0, n - _RUN, min(max(n // 48, 1024), 20_000) // _RUN).astype(np.intp)
    rows = (starts[:, None] + np.arange(_RUN)).ravel()
    share = len(rows) / n if weights is None else weights[rows].sum() / weights.sum()
    if share < len(rows) / n / 4:
        return None
    cells = np.concatenate([X[start : start + _RUN] for start in starts])
    weights = None if weights is None else weights[rows]
    try:
        sample = Squared(replace(table, values=cells), y[rows], weights, fit_intercept, Workers(1))
    except ValueError:  # a bad cell, which the whole table's pass will name
        return None
    penalty = penalty_of(sample)
    with serial_blas():
        path = Path(sample, replace(penalty, tol=1e-4))
        if not (penalty.l1_ratio and path.alpha_max and (lowest := lowest_of(path))):
            return None
        columns, n_expected = _follow_sample(path, sample, lowest, n, min(most, count))
    if min(n_expected, count) > most:
        return None
    return Forecast(np.union1d(columns, np.flatnonzero(penalty.weights == 0)), sample.means)


def _follow_sample(
    path: Path, sample: Squared, lowest: float, n: int, most: float
) -> tuple[np.ndarray, float]:
    """The columns that enter before chance takes over, and how many will enter on all n rows."""
    pulled, ratio = path.inverse.nonzero()[0], path.penalty.l1_ratio
    bars = ratio * path.weights[pulled] / np.sqrt(sample.variances[pulled])

    def by_chance(alpha: Any, n_rows: int) -> Any:
        """How many columns would enter, if none had to do with what is left of y."""
        scores = np.multiply.outer(alpha, bars) * math.sqrt(n_rows / 2 / unexplained)
        return special.erfc(scores).sum(axis=-1)

    m, n_steps = len(sample.y), max(math.ceil(math.log(lowest / path.alpha_max, _STEP)), 1)
    for solution in path.follow(np.geomspace(path.alpha_max, lowest, n_steps + 1)[1:], False):
        used, w = solution.coordinates, solution.values
        explained = w @ (sample.c + sample.gradients([solution])[0])[used]
        unexplained = max(sample.scale - explained, 1e-16 * sample.scale)
        if len(used) > most or by_chance(solution.alpha, m) > _STRAYS:
            break
    entry = solution.alpha + abs(w) * sample.variances[used] * path.inverse[used] / ratio
    used = used[by_chance(entry, m) <= _STRAYS]
    return used, len(used) + by_chance(lowest, n)
