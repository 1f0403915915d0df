"""The scan of all pairs of columns for an interaction with the class.

Columns are bit planes, one for each level, with the rows sorted by class and each class padded
to whole words. LANES columns share a panel, so one column meets LANES others at once.
"""

from typing import Any, NamedTuple

import numpy as np

from fastfs._core.jit import helper, inline, kernel
from fastfs._kernels import simd
from fastfs._kernels.simd import LANES, add, div, item, load, mul, splat, store, sub, view

_ROUNDS = 6  # of fitting in all lanes at once, to rule pairs out


class Panels(NamedTuple):
    words: np.ndarray  # (panels, levels, words, LANES) uint32
    counts: np.ndarray  # (panels, levels, classes, LANES) float32: rows of each level and class
    class_ends: np.ndarray  # in words, after a leading 0
    n_levels: np.ndarray  # per column, ascending


@inline
def _at(array: np.ndarray, index: int) -> Any:
    return load(array, index * LANES, LANES)


@helper
def _count_tables(panels: Panels, i: int, panel: int, A: int, B: int, tables: Any) -> None:
    """Set vector (a B + b) C + c of ``tables``. Last levels follow by subtraction."""
    C, lane = len(panels.class_ends) - 1, i % LANES
    ours = panels.words[i // LANES]
    our_counts = panels.counts[i // LANES]
    their_counts = panels.counts[panel]
    for c in range(C):
        for b in range(B):
            store(tables, (((A - 1) * B + b) * C + c) * LANES, _at(their_counts, b * C + c))
        for a in range(A - 1):
            own, rest = ours[a], splat(our_counts[a, c, lane], LANES)
            for b in range(B):
                count = rest
                if b < B - 1:
                    theirs, total = panels.words[panel, b], splat(np.uint32(0), LANES)
                    for w in range(panels.class_ends[c], panels.class_ends[c + 1]):
                        total = add(
                            total,
                            simd.popcount(
                                simd.both(splat(item(own, w * LANES + lane), LANES), _at(theirs, w))
                            ),
                        )
                    count = simd.convert(view(total, np.int32), np.float32)
                    rest = sub(rest, count)
                last = ((A - 1) * B + b) * C + c
                store(tables, ((a * B + b) * C + c) * LANES, count)
                store(tables, last * LANES, sub(_at(tables, last), count))


@inline
def _bound(tables: Any, ours: Any, theirs: Any, A: int, B: int, C: int, n: float) -> Any:
    """An upper bound on each lane's statistic.

    The statistic is the least deviance among models with two-way terms, so any one such model
    bounds it. Kirkwood's, n_ab * ours[a, c] * theirs[b, c], needs no fitting (Wan et al. 2010).
    Logarithms are bounded too: ln x <= (x - 1)(x + 5) / (4 x + 2), and ln x <= x - 1.
    """
    zero, tiny = splat(np.float32(0), LANES), splat(np.float32(1e-12), LANES)
    five, two = splat(np.float32(5), LANES), splat(np.float32(2), LANES)
    deviance = mass = zero
    for a in range(A):
        for b in range(B):
            first, both = (a * B + b) * C, zero
            for c in range(C):
                both = add(both, _at(tables, first + c))
            for c in range(C):
                seen = _at(tables, first + c)
                model = mul(mul(both, splat(item(ours, a * C + c), LANES)), _at(theirs, b * C + c))
                above = mul(mul(seen, sub(seen, model)), add(seen, mul(five, model)))
                below = add(mul(model, add(add(seen, seen), model)), tiny)
                deviance, mass = add(deviance, div(above, below)), add(mass, model)
    return add(deviance, mul(two, sub(mass, splat(np.float32(n), LANES))))


@inline
def _margins(A: int, B: int, C: int) -> Any:
    """Per two-way margin: the count and step of its terms, and of its outer and inner index."""
    return (C, 1, A, B * C, B, C), (B, C, A, B * C, C, 1), (A, B * C, B, C, C, 1)


@helper
def _refit(tables: Any, fitted: Any, A: int, B: int, C: int) -> None:
    """A round of proportional fitting in every lane. The bound follows the cells in ``fitted``.

    It is as in ``_bound``, with ln x taken as 2 ln sqrt(x), which is tighter in sparse tables.
    """
    zero, tiny = splat(np.float32(0), LANES), splat(np.float32(1e-12), LANES)
    for count, step, n_outer, outer, n_inner, inner in _margins(A, B, C):
        for u in range(n_outer):
            for v in range(n_inner):
                first, want, have = u * outer + v * inner, zero, tiny
                for e in range(first, first + count * step, step):
                    want, have = add(want, _at(tables, e)), add(have, _at(fitted, e))
                factor = div(want, have)
                for e in range(first, first + count * step, step):
                    store(fitted, e * LANES, mul(_at(fitted, e), factor))
    one, two = splat(np.float32(1), LANES), splat(np.float32(2), LANES)
    deviance = zero
    for e in range(A * B * C):
        seen = _at(tables, e)
        x = simd.sqrt(div(seen, add(_at(fitted, e), tiny)))
        above = mul(mul(seen, sub(x, one)), add(x, splat(np.float32(5), LANES)))
        deviance = add(deviance, div(above, add(add(x, x), one)))
    store(fitted, A * B * C * LANES, mul(two, deviance))


@inline
def _lanes_reaching(bounds: Any, bar: float) -> int:
    return ~simd.bits(simd.less(load(bounds, 0, LANES), splat(np.float32(bar), LANES))) & (
        (1 << LANES) - 1
    )


@helper
def _deviance(seen: Any, fitted: Any, A: int, B: int, C: int, needed: float) -> float:
    """The likelihood-ratio statistic, by iterative proportional fitting.

    Every round gives an upper bound, so it stops early once that is below ``needed``.
    """
    for e in range(A * B * C):
        fitted[e] = 1.0
    previous = deviance = np.inf
    for turn in range(1, 513):
        for count, step, n_outer, outer, n_inner, inner in _margins(A, B, C):
            for u in range(n_outer):
                for v in range(n_inner):
                    first, want, have = u * outer + v * inner, 0.0, 0.0
                    for e in range(count):
                        want = want + item(seen, first + e * step)
                        have = have + item(fitted, first + e * step)
                    factor = want / have if want > 0 else 0.0
                    for e in range(count):
                        fitted[np.uint64(first + e * step)] *= factor
        if turn > 4 and turn & (turn - 1) and turn & 31:  # the logarithms cost more than a round
            continue
        deviance = 0.0
        for e in range(A * B * C):
            if seen[e] > 0:
                deviance += 2 * seen[e] * np.log(seen[e] / fitted[e])
        if deviance < needed or previous - deviance < 1e-9:
            break
        previous = deviance
    return max(deviance, 0.0)


@kernel
def scan_pairs(
    panels: Panels,
    shares: Any,
    rows: Any,
    first_panel: int,
    last_panel: int,
    needed: Any,
    n: float,
    tables: Any,
    fitted: Any,
    cells: Any,
    pairs: Any,
    statistics: Any,
) -> int:
    """List the pairs i < j, for i in ``rows`` and j in some panels, whose statistic is enough.

    ``needed`` is indexed by both columns' levels. ``shares`` is P(class | level) for the panels
    and, in ``shares[1]``, that over P(class). Returns how many pairs were listed.
    """
    C, p, found = len(panels.class_ends) - 1, len(panels.n_levels), 0
    slack = np.float32(2e-6 * n + 1e-3)  # for float32 rounding in the bound
    ours, bounds = cells[2].view(np.float32), tables[len(tables) - LANES :]
    for panel in range(first_panel, last_panel):
        j0 = panel * LANES
        B = panels.n_levels[min(j0 + LANES, p) - 1]
        for i in range(rows[0], min(rows[1], j0 + LANES - 1)):
            A = panels.n_levels[i]
            _count_tables(panels, i, panel, A, B, tables)
            for a in range(A):
                for c in range(C):
                    ours[a * C + c] = shares[0, i // LANES, a, c, i % LANES]
            bound = _bound(tables, ours, shares[1, panel], A, B, C, n)
            store(bounds, 0, bound)
            least = needed[A, panels.n_levels[j0]]
            passing = _lanes_reaching(bounds, least - slack)
            for turn in range(_ROUNDS if least > 0 else 0):
                if simd.count_bits(passing) < (2 if turn < 2 else 1):
                    break
                for e in range(0 if turn else A * B * C):
                    store(fitted, e * LANES, splat(np.float32(1), LANES))
                _refit(tables, fitted, A, B, C)
                passing &= _lanes_reaching(fitted[A * B * C * LANES :], least - 16 * slack)
            while passing:
                lane = simd.lowest_bit(passing)
                passing &= passing - 1
                j = j0 + lane
                if i < j < p and bounds[lane] + slack >= needed[A, panels.n_levels[j]]:
                    for e in range(A * B * C):
                        cells[0, e] = tables[e * LANES + lane]
                    statistic = _deviance(
                        cells[0], cells[1], A, B, C, needed[A, panels.n_levels[j]]
                    )
                    if statistic >= needed[A, panels.n_levels[j]]:
                        pairs[found, 0], pairs[found, 1], statistics[found] = i, j, statistic
                        found += 1
    return found
