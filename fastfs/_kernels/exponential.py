"""exp(x) for x <= 0, and log1p. NumPy's take one float64 at a time on a CPU without AVX-512."""

import math
from typing import Any

import numpy as np

from fastfs._core.jit import inline, kernel
from fastfs._kernels.simd import (
    WIDTH,
    add,
    both,
    div,
    either,
    equal,
    greatest,
    lane_numbers,
    less,
    load,
    load_row,
    maximum,
    mul,
    shift_right,
    splat,
    store,
    store_before,
    sub,
    total,
    view,
    where,
)

_LOWEST = -200.0  # below, products of the results would be denormal, and slow
_LOWEST_KEPT = -690.0  # 2e-300, for results that are not multiplied further
_STEP = 2 * WIDTH
_LOG2_E = 1 / math.log(2)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # multiples of the first are exact
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves a float64's biased exponent in the low bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, 0, -1))
_ATANH = tuple(2 / power for power in range(21, 0, -2))
_ROOT_HALF, _ONE, _BIG = np.array([0.5**0.5, 1, 2.0**52]).view(np.int64).tolist()  # their bits


@inline
def _exp_minus(x: Any, amount: float, lowest: float) -> Any:
    """exp(x) - amount, as 2^k (1 + expm1(r)) with |r| <= ln(2) / 2. NaN stays NaN."""
    x = maximum(splat(lowest, x), x)
    rounded = add(mul(x, splat(_LOG2_E, x)), splat(_ROUNDER, x))
    k = sub(rounded, splat(_ROUNDER, x))
    r = sub(sub(x, mul(k, splat(_LN2_HIGH, x))), mul(k, splat(_LN2_LOW, x)))
    series = splat(0.0, x)
    for coefficient in _TAYLOR:
        series = mul(add(series, splat(coefficient, x)), r)
    scale = view(mul(view(rounded, np.int64), splat(1 << 52, x)), np.float64)
    return add(mul(scale, series), sub(scale, splat(amount, x)))


@inline
def exp_of(x: Any) -> Any:
    return _exp_minus(x, 0.0, _LOWEST)


@inline
def log_of_one_plus(x: Any) -> Any:
    """log1p(x) for x > -1, from 1 + x = 2^k m with m near 1. NaN stays NaN."""
    one = splat(1.0, x)
    whole = add(one, x)
    bits = add(view(whole, np.int64), splat(_ONE - _ROOT_HALF, x))
    m = view(add(both(bits, splat((1 << 52) - 1, x)), splat(_ROOT_HALF, x)), np.float64)
    k = view(either(shift_right(bits, splat(52, x)), splat(_BIG, x)), np.float64)
    k = sub(k, splat(2.0**52 + 1023, x))
    rest = where(equal(k, splat(0.0, x)), x, add(sub(m, one), sub(x, x)))  # x keeps its digits
    z, series = div(rest, add(rest, splat(2.0, x))), splat(0.0, x)
    for coefficient in _ATANH:
        series = add(mul(series, mul(z, z)), splat(coefficient, x))
    return add(mul(series, z), mul(k, splat(1 / _LOG2_E, x)))


@inline
def _exp_of_row(A: Any, i: int, top: float, amount: float, lowest: float) -> float:
    """``A[i] = exp(A[i] - top) - amount``. Returns its sum."""
    width, sums = A.shape[1], splat(0.0, _STEP)
    first, whole, shift = i * width, width - width % _STEP, splat(top, sums)
    for j in range(first, first + whole, _STEP):
        cells = _exp_minus(sub(load(A, j, sums), shift), amount, lowest)
        store(A, j, cells)
        sums = add(sums, cells)
    if whole < width:
        cells = _exp_minus(sub(load_row(A, i, whole, sums, top), shift), amount, lowest)
        store_before(A, first + whole, cells, first + width)
        inside = less(lane_numbers(sums), splat(np.int32(width - whole), sums))
        sums = where(inside, add(sums, cells), sums)
    return total(sums)


@kernel
def exponentiate(row: np.ndarray, amount: float) -> None:
    """``row = exp(row) - amount`` for a matrix of one row. With 1, it is as exact as expm1."""
    _exp_of_row(row, 0, 0.0, amount, _LOWEST)


@kernel
def exponentiate_far(row: np.ndarray) -> None:
    """``row = exp(row)`` for a matrix of one row, exact down to about 1e-300."""
    _exp_of_row(row, 0, 0.0, 0.0, _LOWEST_KEPT)


@kernel
def odds_from_logs(A: np.ndarray, tops: np.ndarray, sums: np.ndarray) -> None:
    """``A[i] = exp(A[i] - tops[i])``, with each row's largest value and new sum written out."""
    for i in range(len(A)):
        highest = splat(-np.inf, _STEP)
        for j in range(0, A.shape[1], _STEP):
            highest = maximum(load_row(A, i, j, highest, -np.inf), highest)  # drops NaN
        tops[i] = greatest(highest)
        sums[i] = _exp_of_row(A, i, tops[i], 0.0, _LOWEST)
