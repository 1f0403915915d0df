"""The arg-min reducer: the one nearest of a few references, for each of many rows."""

from typing import Any

import numpy as np

from fastfs._core.jit import kernel
from fastfs._kernels import simd
from fastfs._kernels.pair_layouts import TILE
from fastfs._kernels.pair_metrics import TIE
from fastfs._kernels.pair_sides import Side, exact_distance, fill_tile
from fastfs._kernels.simd import load, splat


@kernel
def nearest_one(
    references: Side, rows: Side, start: int, stop: int, tiles: Any, scratch: Any, out: Any
) -> None:
    """Set ``out[start:stop]``, which is padded to whole tiles. Ties go to the lower reference.

    A lane is a row, so no comparison crosses lanes. ``tiles`` has room for all the references
    and two more rows.
    """
    n_references, spare = len(references.ids), len(tiles) - 2 * TILE
    for j0 in range(start, stop, TILE):
        best = second = splat(np.float32(np.inf), TILE)
        winner = splat(np.int32(0), TILE)
        for i0 in range(0, n_references, TILE):
            fill_tile(references, rows, i0, j0, tiles[i0 * TILE :], scratch)
            for i in range(i0, min(i0 + TILE, n_references)):
                keys = load(tiles, i * TILE, TILE)
                winner = simd.where(simd.less(keys, best), splat(np.int32(i), TILE), winner)
                second = simd.minimum(second, simd.maximum(keys, best))
                best = simd.minimum(best, keys)
        simd.store(out, j0, winner)
        simd.store(tiles, spare, best)
        simd.store(tiles, spare + TILE, second)
        for lane in range(min(TILE, stop - j0)):
            key, least = tiles[spare + lane], np.inf
            limit = key + 2 * (rows.slack[j0 + lane] + rows.relative * key)
            if tiles[spare + TILE + lane] <= limit:  # too close for float32 to call
                for i in range(n_references):
                    if tiles[i * TILE + lane] <= limit:
                        distance = exact_distance(references, rows, i, j0 + lane)
                        if distance < least * (1 - TIE):
                            least, out[j0 + lane] = distance, i
