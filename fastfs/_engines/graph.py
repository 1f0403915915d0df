"""The neighbour graph that Isomap, LLE and eigenmaps share, and its bridges."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastfs._core.threads import Workers
from fastfs._engines.points import Points

_BRIDGE_SHARE = 0.05


class Links(NamedTuple):
    starts: np.ndarray
    ends: np.ndarray
    lengths: np.ndarray


NO_LINKS = Links(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))


def directed(rows: np.ndarray, values: np.ndarray) -> Any:
    """The matrix with ``values[i]`` in the columns ``rows[i]`` of row i."""
    n, k = rows.shape
    return sparse.csr_array(
        (values.ravel(), rows.ravel(), np.arange(0, n * k + 1, k)), (n, n), copy=True
    )


def undirected(rows: np.ndarray, values: np.ndarray, bridges: Links, bridge_values: Any) -> Any:
    graph = directed(rows, values)
    if len(bridges.starts):
        graph = graph.maximum(sparse.csr_array((bridge_values, bridges[:2]), graph.shape))
    return graph.maximum(graph.T)


def _splits(pieces: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of sets of rows, such that any two pieces are on opposite sides of some pair."""
    largest = np.bincount(pieces).argmax()  # often most of the rows, so it is searched only once
    rest = np.flatnonzero(pieces != largest)
    yield np.flatnonzero(pieces == largest), rest
    numbers = pieces[rest] - (pieces[rest] > largest)
    for bit in range(int(numbers.max()).bit_length()):
        odd = (numbers >> bit) & 1 == 1
        yield rest[~odd], rest[odd]


def bridge(points: Points, pieces: np.ndarray, least: int, workers: Workers) -> Links:
    """Join each piece to its nearest, by the shortest links from ``least`` or more of its rows.

    Rounds go on until one piece is left (Boruvka). One link would hold a piece so loosely that a
    spectral method would shrink it to a point; ask for one only where lengths alone matter.
    """
    found = [NO_LINKS]
    while pieces.max() > 0:
        ends, lengths = np.zeros(len(pieces), np.intp), np.full(len(pieces), np.inf)
        for halves in _splits(pieces):
            for ours, theirs in (halves, halves[::-1]):
                rows, distances = (
                    part[:, 0]
                    for part in points.take(theirs).nearest(points.as_queries(ours), 1, workers)
                )
                nearer = distances < lengths[ours]
                ends[ours[nearer]], lengths[ours[nearer]] = theirs[rows[nearer]], distances[nearer]
        order, sizes = np.lexsort((lengths, pieces)), np.bincount(pieces)
        places = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[pieces[order]]
        smaller = np.minimum(sizes[pieces[order]], sizes[pieces[ends[order]]])
        starts = order[places < np.maximum(least, _BRIDGE_SHARE * smaller * (least > 1))]
        found.append(Links(starts, ends[starts], lengths[starts]))
        firmest = order[places == 0]
        joined = sparse.csr_array(
            (np.ones(len(sizes)), (pieces[firmest], pieces[ends[firmest]])), (len(sizes),) * 2
        )
        pieces = connected_components(joined, directed=False)[1][pieces]
    links = Links(*map(np.concatenate, zip(*found, strict=True)))
    distinct = np.unique(links.starts * len(pieces) + links.ends, return_index=True)[1]
    return Links(*(part[distinct] for part in links))
