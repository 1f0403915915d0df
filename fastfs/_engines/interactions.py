"""The best interacting pairs of columns, in bounded memory."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fastfs._core.arrays import aligned
from fastfs._core.threads import Workers, spans
from fastfs._engines.levels import DenseLevels
from fastfs._kernels.interactions import Panels, scan_pairs
from fastfs._kernels.simd import LANES

_TASK_PAIRS = 1 << 16


class Pairs(NamedTuple):
    columns: np.ndarray  # (pairs, 2)
    statistics: np.ndarray
    dof: np.ndarray
    log_p: np.ndarray


def log_tail(statistics: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """ln P(chi-squared > statistic), also where the probability underflows."""
    tail, a, x = special.chdtrc(dof, statistics), dof / 2, np.maximum(statistics / 2, dof)
    asymptotic = (a - 1) * np.log(x) - x - special.gammaln(a) - np.log1p(-(a - 1) / x)
    return np.where(tail > 1e-300, np.log(np.maximum(tail, 1e-300)), asymptotic)


def _pack(levels: DenseLevels, columns: np.ndarray, classes: np.ndarray) -> Panels:
    sizes = np.bincount(classes)
    ends = np.append(0, np.cumsum(-(-sizes // 32)))
    order = np.argsort(classes, kind="stable")
    sources = np.full(32 * ends[-1], len(classes))  # the row behind each bit; padding reads a zero
    sources[np.arange(len(order)) + np.repeat(32 * ends[:-1] - np.cumsum(sizes) + sizes, sizes)] = (
        order
    )
    n_levels = levels.n_levels[columns]
    words = aligned((-(-len(columns) // LANES), n_levels[-1], ends[-1], LANES), np.uint32)
    for level in range(n_levels[-1]):
        having = np.flatnonzero(n_levels > level)
        for some in spans(len(having), (1 << 22) // len(classes)):
            flags = levels.members(levels.starts[columns[having[some]]] + level, len(classes) + 1)
            packed = np.packbits(flags.take(sources, axis=1), axis=1).view(np.uint32)
            words[having[some] // LANES, level, :, having[some] % LANES] = packed
    counts = np.add.reduceat(np.bitwise_count(words), ends[:-1], axis=2, dtype=np.float32)
    return Panels(words, counts, ends, n_levels)


def best_pairs(
    levels: DenseLevels, classes: np.ndarray, count: int, workers: Workers
) -> tuple[Pairs, int]:
    """The ``count`` pairs of least p-value, best first, and the number of pairs tested."""
    varying = np.flatnonzero(levels.n_levels > 1)
    columns = varying[np.argsort(levels.n_levels[varying], kind="stable")]
    n_pairs = len(columns) * (len(columns) - 1) // 2
    best = Pairs(np.empty((0, 2), np.intp), *np.empty((3, 0)))
    if not n_pairs:
        return best, 0
    panels, n_classes = _pack(levels, columns, classes), classes.max() + 1
    shares = panels.counts / np.maximum(panels.counts.sum(axis=2, keepdims=True), 1)
    shares = np.array([shares, shares / (np.bincount(classes) / len(classes))[:, None]], np.float32)
    free = np.maximum(np.arange(panels.n_levels[-1] + 1) - 1, 1)
    dof = np.outer(free, free) * (n_classes - 1.0)
    # Williams (1976): with few rows to a cell, the statistic runs this much above chi-squared.
    # A rare class adds most, but no more once it has under a row to a cell.
    cells = np.outer(free + 1, free + 1)[..., None]
    rarity = (1 / np.maximum(np.bincount(classes), cells)).sum(axis=2) - 1 / len(classes)
    excess = 1 + np.outer(free + 2, free + 2) * np.maximum(rarity, 0) / (6 * (n_classes - 1))
    needed = np.zeros_like(dof)
    n_cells = len(free) ** 2 * n_classes

    def scan(task: tuple[slice, slice]) -> Pairs:
        rows, some = task
        room = (rows.stop - rows.start) * (some.stop - some.start) * LANES
        buffers = (
            *aligned((2, (n_cells + 1) * LANES)),
            np.empty((3, n_cells)),
            np.empty((room, 2), np.intp),
            np.empty(room),
        )
        found = scan_pairs(
            panels,
            shares,
            (rows.start, rows.stop),
            some.start,
            some.stop,
            needed,
            float(len(classes)),
            *buffers,
        )
        places, statistics = buffers[3][:found], buffers[4][:found].copy()
        shapes = tuple(panels.n_levels[places].T)
        log_p = log_tail(statistics / excess[shapes], dof[shapes])
        return Pairs(np.sort(columns[places], axis=1), statistics, dof[shapes], log_p)

    def keep(found: Pairs, last: bool = False) -> None:
        nonlocal best, needed
        waiting.append(found)
        if last or sum(len(part.dof) for part in waiting) > count:
            joined = Pairs(*map(np.concatenate, zip(best, *waiting, strict=True)))
            order = np.lexsort((*joined.columns.T[::-1], joined.log_p))[:count]
            best = Pairs(*(field[order] for field in joined))
            waiting.clear()
            if len(order) == count:  # the bar only spares work, so its timing changes no result
                bar = special.chdtri(dof, max(np.exp(best.log_p[-1]), 1e-300))
                needed = bar * excess * (1 - 1e-6) - 1e-6

    pair_cost = 10 + 0.5 * n_cells + 0.003 * len(classes) * len(free)
    width = max(int(min(_TASK_PAIRS * 8, 2e7 / pair_cost)) // (256 * LANES), 1)
    # The bar rises between tasks, so the first ones are short.
    first = [4, 8, 16, 32, 64, 128] * (n_pairs > 4 * count)
    tops = np.unique(np.minimum([0, *first, *range(256, len(columns) + 256, 256)], len(columns)))
    tasks = [
        (rows, some)
        for rows in map(slice, tops[:-1].tolist(), tops[1:].tolist(), strict=True)
        for some in spans(len(panels.words), width)
        if some.stop * LANES > rows.start + 1
    ]
    # Noise alone should put several times ``count`` pairs over the first bar. If not, lower it.
    chance, waiting = 4 * count / n_pairs, []  # type: ignore[var-annotated]
    while True:
        needed = special.chdtri(dof, min(chance, 1.0)) * excess
        workers.run(scan, tasks, n_pairs * pair_cost, fold=keep, label="pairs")
        keep(Pairs(*(field[:0] for field in best)), last=True)
        if len(best.dof) == count or chance >= 1:
            return best, n_pairs
        best, chance = Pairs(*(field[:0] for field in best)), chance * 100
