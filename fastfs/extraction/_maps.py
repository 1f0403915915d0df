"""What the two grid maps share: their shape and their start in the principal plane."""

from typing import Any

import numpy as np

from fastfs._core.params import Rule, integer
from fastfs._core.table import Table
from fastfs._core.threads import Workers
from fastfs._engines.axes import principal_axes
from fastfs._engines.axes_route import choose_route
from fastfs._engines.centred import Centred
from fastfs._engines.moments import table_moments

SHAPE = Rule(
    lambda value: (
        isinstance(value, tuple | list) and len(value) == 2 and all(map(integer(1).allows, value))
    ),
    "a pair of positive integers",
)


def principal_frame(
    table: Table, k: int, workers: Workers, weights: Any = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The mean, the top k axes as rows, their variances and the total variance. Zeros pad them."""
    (n, p), count = table.shape, min(k, *table.shape)
    found = table_moments(
        table,
        "pooled" if choose_route(table.values, count) == "columns" else "diagonal",
        workers,
        None,
        weights,
    )
    total = found.within.trace() if found.kind == "pooled" else found.within.sum()
    values, axes = principal_axes(
        Centred(table.values, found.means, workers), count, n * total, found, refine=False
    )
    scale = found.weights[0] if found.kind == "pooled" else n
    return (
        found.means[0],
        np.vstack([axes.T, np.zeros((k - count, p))]),
        np.pad(values / scale, (0, k - count)),
        float(total),
    )


def spread_on_plane(grid: np.ndarray, axes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Nodes on the top two axes with the data's spread, the grid's longer side on the first."""
    spreads = grid.std(axis=0)
    standard = (grid - grid.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    return (
        standard[:, np.argsort(-spreads.round(9), kind="stable")]
        * np.sqrt(variances[:2])
        @ axes[:2]
    )
