"""Shortest paths in a symmetric CSR graph.

Paths from sources that lie close together run alike. So the order in which Dijkstra's search from
one of them meets the nodes serves a whole bundle, and a few sweeps in that order mend the rest.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastfs._core.arrays import aligned
from fastfs._core.threads import Workers, spans
from fastfs._kernels.paths import search_from
from fastfs._kernels.relaxing import BUNDLE, relax, write_rows

_N_PIVOTS = 6  # nodes whose distances tell which sources lie close together
_LEAST_BUNDLED = 8 * BUNDLE  # fewer landmarks lie too far apart
_FIRST_REACH = 16 * BUNDLE


def shortest_paths(graph: Any, sources: np.ndarray | None, workers: Workers) -> np.ndarray:
    """Distances from some nodes, or from all, to every node."""
    n = graph.shape[0]
    sources = np.arange(n) if sources is None else sources
    arrays = graph.indptr.astype(np.intp), graph.indices.astype(np.intc), graph.data
    out = np.empty((len(sources), n))

    def search_singly(row: int) -> None:
        out[row] = search_from(*arrays, sources[row])

    if len(sources) < min(n, _LEAST_BUNDLED):
        workers.run(search_singly, range(len(out)), 8 * len(out) * graph.nnz, label="paths")
        return out
    pivots = np.random.default_rng(0).permutation(len(sources))[:_N_PIVOTS]
    workers.run(search_singly, pivots.tolist(), 8 * len(pivots) * graph.nnz)
    places = np.nan_to_num(out[np.ix_(pivots, sources)], posinf=-1)
    bundles = list(_bundles(np.arange(len(sources)), places))

    def search(some: slice) -> None:
        near, done = aligned((n, BUNDLE), float, zeroed=False), bundles[some.start][:1]
        search_singly(done[0])
        for rows in bundles[some]:
            guide = done[out[np.ix_(done, sources[rows])].sum(axis=1).argmin()]
            order, stale = out[guide].argsort(), np.ones(n, bool)
            near[:], reach = np.inf, _FIRST_REACH * n // len(sources)
            near[sources[rows], np.arange(len(rows))] = 0
            while reach < n / 2:  # what is settled near the sources is carried out only once
                relax(*arrays, order[:reach], stale, near)
                reach *= 4
            relax(*arrays, order, stale, near)
            write_rows(near, rows, out)
            done = np.append(done, rows)

    tasks = spans(len(bundles), min(len(bundles) / 8, 4, 1e6 / (graph.nnz + 1)))
    workers.run(search, tasks, len(sources) * graph.nnz, label="paths")
    return out


def _bundles(members: np.ndarray, places: np.ndarray) -> Iterator[np.ndarray]:
    """Groups whose ``places`` are near, by halving along the widest coordinate."""
    if len(members) <= BUNDLE:
        yield members
        return
    own = places[:, members]
    members = members[own[np.ptp(own, axis=1).argmax()].argsort(kind="stable")]
    half = BUNDLE * (-(-len(members) // BUNDLE) // 2)
    yield from _bundles(members[:half], places)
    yield from _bundles(members[half:], places)
