"""Which columns of a tall table will enter a path, as a first look suggests."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from fastfs._core.table import Table
from fastfs._core.threads import Workers, serial_blas
from fastfs._engines.descent import Loss, Penalty
from fastfs._engines.gram_rows import PASS, WHOLE, Forecast
from fastfs._engines.path import Path
from fastfs._engines.squared import Squared, gram_is_cheap
from fastfs._engines.working_set import MOST_GRAM

_LEAST_WORK = 5e8  # n p²; with less, the whole matrix is as quick
_LEAST_ROWS, _SAMPLED_WORK = 32_000, 3e9  # on less, a sample would not repay its own path
_NEAR = 0.7  # without one, a column is expected if its pull from zero is this share of alpha
_LEAST_TRIED = 1000  # rows
_FIRST_ROWS, _SPARE = 70, 14  # of the matrix: the most, and those beyond twice a count
_USUAL_NOISE = 0.1  # of y's variance, where no sample has shown it
_RUN = 72  # rows that are sampled together, so that each cache line is used whole
_MOST_COLUMNS = 128  # with more, a working set checked by its residuals is as quick
_STRAYS = 2  # columns that may enter the sample's path by chance
_STEP = 0.56  # from one alpha to the next


class Aim(NamedTuple):
    """What a path is for. It ends at the lowest alpha, or with ``n_wanted`` columns."""

    penalty_of: Callable[[Loss], Penalty]
    lowest_of: Callable[[Path], float]
    n_wanted: float
    one_alpha: bool


Data = tuple[Table, np.ndarray, Any, bool, Workers]  # as ``Squared`` takes them


def forecast(data: Data, aim: Aim, whole: bool) -> Forecast | None:
    """None unless it can improve on the other choice: the ``whole`` matrix, or working sets."""
    X, (n, p) = data[0].values, data[0].shape
    most = 0.8 * (WHOLE * p - 2 * PASS)
    if not isinstance(X, np.ndarray) or n * p * p < _LEAST_WORK or most < 16:
        return None
    if n >= _LEAST_ROWS and n * p * p >= _SAMPLED_WORK:
        return _from_sample(data, aim, most)
    if aim.one_alpha:
        return _from_zero(data, aim, most) if whole else None
    if n < max(p, _LEAST_TRIED) or (whole and aim.n_wanted == np.inf):
        return None
    # A few rows cost less than working sets, even if more must follow.
    few = 2 * aim.n_wanted + _SPARE if aim.n_wanted < np.inf else _FIRST_ROWS
    return _from_zero(data, aim, most, int(few)) if few <= _FIRST_ROWS else None


def _from_zero(data: Data, aim: Aim, most: float, few: int = 0) -> Forecast | None:
    """Judge by the pulls before any column has entered. With ``few``, by so many of them."""
    loss, (n, p) = Squared(*data, whole=False), data[0].shape
    path = Path(loss, aim.penalty_of(loss))
    lowest = aim.lowest_of(path)
    pulled = (path.pulls >= _NEAR * path.penalty.l1_ratio * lowest).nonzero()[0]
    if few:
        may_fill = aim.n_wanted == np.inf and p <= MOST_GRAM
        if may_fill and _by_chance(path, loss, lowest, n, _USUAL_NOISE * loss.scale) > WHOLE * p:
            return Forecast(np.arange(p), loss.means)
        pulled = pulled[(-path.pulls[pulled]).argsort()[:few]]
    columns = np.union1d(pulled, path.free)
    return Forecast(columns, loss.means, loss.variances) if len(columns) <= most else None


def _from_sample(data: Data, aim: Aim, most: float) -> Forecast | None:
    (table, y, weights, fit_intercept, _), (penalty_of, lowest_of, count, _) = data, aim
    X, (n, _) = table.values, table.shape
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
    ratio = path.penalty.l1_ratio
    m, n_steps = len(sample.y), max(math.ceil(math.log(lowest / path.alpha_max, _STEP)), 1)
    for solution in path.follow(np.geomspace(path.alpha_max, lowest, n_steps + 1)[1:], False):
        used, w = solution.coordinates, solution.values
        explained = w @ (sample.c + sample.gradients([solution])[0])[used]
        unexplained = max(sample.scale - explained, 1e-16 * sample.scale)
        if len(used) > most or _by_chance(path, sample, solution.alpha, m, unexplained) > _STRAYS:
            break
    entry = solution.alpha + abs(w) * sample.variances[used] * path.inverse[used] / ratio
    used = used[_by_chance(path, sample, entry, m, unexplained) <= _STRAYS]
    return used, len(used) + _by_chance(path, sample, lowest, n, unexplained)


def _by_chance(path: Path, loss: Loss, alpha: Any, n_rows: int, unexplained: float) -> Any:
    """How many columns would enter, if none had to do with the ``unexplained`` variance of y."""
    pulled = path.inverse.nonzero()[0]
    bars = path.penalty.l1_ratio * path.weights[pulled] / np.sqrt(loss.variances[pulled])
    scores = np.multiply.outer(alpha, bars) * math.sqrt(n_rows / 2 / (unexplained or 1))
    return special.erfc(scores).sum(axis=-1)
