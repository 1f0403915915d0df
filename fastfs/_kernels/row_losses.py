"""The log loss of rows and its derivatives, a register of rows at a time. Cython calls these.

``parts`` has the shares, the residuals and the spread, each as K rows of n. ``rows`` has the
class codes above the weights, and ``own`` each row's loss above its probability of the other
classes. The rows of those two go on for PAD cells of no weight, and ``parts`` does at its end.
"""

from typing import Any

import numpy as np
from numba import carray

from fastfs._core.jit import callback, inline
from fastfs._kernels.exponential import exp_of, log_of_one_plus
from fastfs._kernels.simd import (
    WIDTH,
    absolute,
    add,
    div,
    equal,
    less,
    load,
    maximum,
    mul,
    splat,
    store,
    store_before,
    sub,
    total,
    where,
)

PAD = 16  # no step is longer
_STEP = 2 * WIDTH
_LEAST_SPREAD = 1e-12  # keeps a Newton step finite where every row is certain


@inline
def _spread(share: Any, weight: Any) -> Any:
    return mul(weight, add(mul(share, sub(splat(1.0, share), share)), splat(_LEAST_SPREAD, share)))


@inline
def _two_classes(parts: Any, n: int, i: int, code: Any, weight: Any) -> Any:
    """Returns the loss less a logarithm, what that is of (less 1), and the other class's share."""
    zero, one = splat(0.0, code), splat(1.0, code)
    sign = sub(add(code, code), one)
    margin = where(less(zero, weight), mul(sign, load(parts, i, code)), zero)
    small = exp_of(sub(zero, absolute(margin)))
    share = div(small, add(one, small))
    others = where(less(zero, margin), share, sub(one, share))
    store_before(parts, n + i, mul(mul(weight, sign), others), 2 * n)
    store_before(parts, 2 * n + i, _spread(share, weight), 3 * n)
    return maximum(zero, sub(zero, margin)), small, others


@inline
def _many_classes(parts: Any, K: int, n: int, i: int, code: Any, weight: Any) -> Any:
    zero, one, top = splat(0.0, code), splat(1.0, code), load(parts, i, code)
    counted, margin, summed, others = less(zero, weight), zero, zero, zero
    for k in range(1, K):
        top = maximum(top, load(parts, k * n + i, code))
    for k in range(K):
        below = where(counted, sub(load(parts, k * n + i, code), top), zero)
        odds, is_own = exp_of(below), equal(code, splat(float(k), code))
        margin, summed = where(is_own, below, margin), add(summed, odds)
        others = add(others, where(is_own, zero, odds))
        store_before(parts, k * n + i, odds, k * n + n)
    inverse = div(one, summed)
    others = mul(others, inverse)
    for k in range(K):
        share = where(counted, mul(load(parts, k * n + i, code), inverse), zero)
        residual = where(equal(code, splat(float(k), code)), others, sub(zero, share))
        for part, cells in enumerate((share, mul(weight, residual), _spread(share, weight))):
            first = (part * K + k) * n
            store_before(parts, first + i, cells, first + n)
    return sub(zero, margin), sub(summed, one), others


@callback("f8(CPointer(f8), CPointer(f8), CPointer(f8), intp, intp, intp, intp)")
def add_rows(parts: Any, own: Any, rows: Any, K: int, n: int, start: int, stop: int) -> float:
    """The weighted loss of some rows, whose scores stand where their shares will.

    ``stop`` is n, or a multiple of PAD.
    """
    out, value, second = carray(parts, 3 * K * n + PAD), splat(0.0, _STEP), n + PAD
    each, given = carray(own, 2 * second), carray(rows, 2 * second)
    for i in range(start, stop, _STEP):
        code, weight = load(given, i, value), load(given, second + i, value)
        if K == 1:
            loss, rest, others = _two_classes(out, n, i, code, weight)
        else:
            loss, rest, others = _many_classes(out, K, n, i, code, weight)
        loss = add(loss, log_of_one_plus(rest))
        store(each, i, loss)
        store(each, second + i, others)
        value = add(value, mul(weight, loss))
    return total(value)


@callback("f8(CPointer(f8), CPointer(f8), intp, f8)")
def divergence(own: Any, rows: Any, n: int, s: float) -> float:
    """The loss's part of the duality gap, when the dual point is the residual times s < 1.

    It is the KL divergence of Y + s (P - Y) from P, where P are the shares.
    """
    value, second = splat(0.0, _STEP), n + PAD
    each, given = carray(own, 2 * second), carray(rows, 2 * second)
    zero, one, log_s = value, splat(1.0, value), splat(np.log(s), value)
    for i in range(0, n, _STEP):
        elsewhere = mul(splat(s, value), load(each, second + i, value))
        surprise = add(log_of_one_plus(sub(zero, elsewhere)), load(each, i, value))
        part = add(mul(sub(one, elsewhere), surprise), mul(elsewhere, log_s))
        value = add(value, mul(load(given, second + i, value), part))
    return total(value)
