"""Shortest paths from a bundle of sources at once, with one source in each lane."""

from typing import Any

from fastfs._core.jit import kernel
from fastfs._kernels.simd import add, bits, less, load, minimum, splat, store

BUNDLE = 32


@kernel
def relax(starts: Any, ends: Any, lengths: Any, order: Any, stale: Any, near: Any) -> None:
    """Lower ``near``, which is (nodes, BUNDLE), until no link brings a node in ``order`` nearer.

    Sweeps go to and fro, and visit only the ``stale`` nodes: those beside one that has changed.
    """
    changed, forward = True, True
    while changed:
        changed = False
        for step in range(len(order)):
            node = order[step if forward else len(order) - 1 - step]
            if not stale[node]:
                continue
            stale[node] = False
            least = before = load(near, node * BUNDLE, BUNDLE)
            for e in range(starts[node], starts[node + 1]):
                through = add(load(near, ends[e] * BUNDLE, BUNDLE), splat(lengths[e], BUNDLE))
                least = minimum(least, through)
            if bits(less(least, before)):
                store(near, node * BUNDLE, least)
                changed = True
                for e in range(starts[node], starts[node + 1]):
                    stale[ends[e]] = True
        forward = not forward


@kernel
def write_rows(near: Any, rows: Any, out: Any) -> None:
    """``out[rows] = near.T``, by blocks that stay in the cache."""
    for first in range(0, len(near), 64):
        block = near[first : first + 64]
        for lane in range(len(rows)):
            line = out[rows[lane], first:]
            for node in range(len(block)):
                line[node] = block[node, lane]
