"""Moments of a tall table from float32 products, which take half the time.

They are good to about 1e-7 of the variances. What is solved from them is checked in float64.
"""

from typing import Any

import numpy as np

from fastfs._core.limits import SquaresOverflow, fits_in_memory
from fastfs._core.threads import Workers, serial_blas
from fastfs._engines.axes_route import share_left
from fastfs._engines.centred import Centred
from fastfs._engines.moments import Moments, moments

_LEAST_COLUMNS, _LEAST_WORK = 128, 1e8  # n p²; with less, the check costs what the products save
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 160, 48
_VERY_TALL = 20  # rows for each column; with fewer, many axes cost more than the products
_WEAKEST = 0.05  # of the mean variance; an axis with less is unlikely to pass the check
_LEAST_LEFT = 2e-3  # of the variance; less, as a difference of rough sums, would lose its digits
_RESIDUAL, _ALONG = 1e-5, 1e-6  # of an eigenvalue; the part along its axis is its own error


def rough_moments(
    X: Any, workers: Workers, n_axes: int = 0, weights: Any = None, extra: Any = None
) -> Moments | None:
    """The pooled moments, or None where they would not pay, or not give so many principal axes."""
    n, p = X.shape
    if not isinstance(X, np.ndarray) or n * p * p < _LEAST_WORK:
        return None
    if p < _LEAST_COLUMNS * (1 if X.dtype == np.float32 else 2):
        return None
    if n < _VERY_TALL * p and n_axes > p / 4:
        return None
    if not fits_in_memory(2 * X.nbytes):  # the check would read a mapped file from the disk again
        return None
    shares = None if weights is None else weights / weights.sum()
    weights = None if shares is None else n * shares  # in float32's range
    rows = np.random.default_rng(0).choice(n, _SAMPLE_ROWS, p=shares)
    sample = X[rows] if extra is None else np.column_stack([X[rows], extra[rows]])
    with np.errstate(all="ignore"):
        offsets = np.subtract(sample, sample[0], dtype=float)
        centre = sample[0] + offsets.mean(axis=0)  # exactly a constant column's value
        reach = abs(offsets).max(axis=0)
    if not ((reach == 0) | ((reach > 1e-12) & (reach < 1e12))).all():
        return None
    if n_axes and _is_weak(n_axes, offsets):
        return None
    try:
        return moments(X, "pooled", workers, None, weights, extra=extra, rough_about=centre)
    except SquaresOverflow:
        return None


def _is_weak(axis: int, sample: np.ndarray) -> bool:
    """A guess from the spectrum of a few columns. A wrong one costs only time."""
    p = sample.shape[1]
    if share_left(sample, min(axis, p // 2)) < _LEAST_LEFT:
        return True
    cells = sample[:, np.linspace(0, p - 1, _SAMPLE_COLUMNS).astype(np.intp)]
    cells -= cells.mean(axis=0)
    values = np.linalg.eigvalsh(cells.T @ cells)
    own = values[-min(axis, round(_SAMPLE_COLUMNS * (1 + axis / p) / 2))]
    return own < _WEAKEST * values.mean() or np.median(values) < _LEAST_LEFT * values.mean() / 2


def axes_hold(
    X: np.ndarray, found: Moments, values: np.ndarray, axes: np.ndarray, workers: Workers
) -> bool:
    """Whether these are eigenpairs of the true scatter, as nearly as float32 results can show.

    One probe is half the weakest axis, and half a random mix that stands for them all.
    """
    k, Z = len(values), Centred(X, found.means, workers)
    left = 1 - values.sum() / (found.squares.trace() or 1)
    if values[-1] <= 0 or (k < len(axes) and left < _LEAST_LEFT):
        return False
    mix = np.random.default_rng(0).choice([-1, 1], k) / np.sqrt(k)
    mix[-1] = 1
    with serial_blas():
        probe = axes @ mix
        residual = Z.normal_times(axes @ (mix / values), np.ones(len(X))) - probe
        return bool(np.linalg.norm(residual) <= _RESIDUAL and abs(probe @ residual) <= _ALONG)
