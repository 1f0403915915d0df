"""The classes' densities along one column."""

from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fastfs._core.table import find_columns, read_table
from fastfs._core.target import read_target
from fastfs._engines.design import dense_column
from fastfs.plot._axes import MOST_CLASSES, axes, class_colours, legend, text

_BINS = 512
_FENCE = 3  # beyond a class's middle 90%, in lengths of that range
_SKEW = 4  # the upper tail over the lower, from which the axis is logarithmic


def _linear_width(x: np.ndarray) -> float:
    """Where the axis turns logarithmic, or 0 if the column needs no such axis."""
    if x.min() < 0 or x.max() == 0:
        return 0.0
    least, low, middle, high = np.quantile(x[x > 0], [0.01, 0.05, 0.5, 0.95])
    return least if high - middle > _SKEW * (middle - low) > 0 and high > 10 * least else 0.0


def _without_outliers(own: np.ndarray) -> np.ndarray:
    if not len(own):
        return own
    low, high = np.quantile(own, [0.05, 0.95])
    reach = _FENCE * (high - low) or np.inf
    return own[(own >= low - reach) & (own <= high + reach)]


def _bandwidth(own: np.ndarray) -> float:
    """Silverman's rule."""
    if not len(own):
        return 0.0
    spread = np.ptp(np.quantile(own, [0.25, 0.75])) / 1.34
    return 1.06 * min(own.std(), spread) * len(own) ** -0.2


def class_densities(X: Any, y: Any, feature: Any = 0, *, ax: Any = None) -> Any:
    """Each class's density, times its prior, along one column given by name or index.

    The shaded overlap is the error of the best classifier on that column. A long upper tail gets
    a logarithmic axis. Far outliers are left out, and the title counts them.
    """
    table = read_table(np.reshape(np.asarray(X), (-1, 1)) if np.ndim(X) == 1 else X)
    (column,) = columns = find_columns([feature], table.names, table.shape[1], "feature")
    table.take(columns).require_numbers()
    name = table.names[column] if table.names else getattr(X, "name", None) or f"x{column}"
    x = dense_column(table.values, column).astype(np.float64)
    target = read_target(y, table.shape[0], "classes")
    x, codes = x[np.isfinite(x)], target.values[np.isfinite(x)]
    if not len(x):
        raise ValueError(f"Column {name!r} has no finite value to draw.")
    if width := _linear_width(x):
        x = np.arcsinh(x / width)
    classes = [_without_outliers(x[codes == code]) for code in range(target.n_classes)]
    shown = np.concatenate(classes)
    edges = np.linspace(-0.2, 1.2, _BINS + 1) * (np.ptp(shown) or 1) + shown.min()
    step, middles = edges[1] - edges[0], (edges[:-1] + edges[1:]) / 2
    spreads = np.array([_bandwidth(own) for own in classes])
    if np.unique(shown, return_counts=True)[1].max() > 0.1 * len(shown):
        spreads[:] = spreads.mean()  # a common value must make the same bump in every class
    curves = [
        gaussian_filter1d(
            np.histogram(own, edges)[0] / (len(shown) * step),
            max(spread / step, 1),
            mode="constant",
        )
        for own, spread in zip(classes, spreads, strict=True)
    ]
    overlap, n_out = np.sum(curves, axis=0) - np.max(curves, axis=0), len(x) - len(shown)
    title = f"overlap {overlap.sum() * step:.1%}" + f", without {n_out:,} far out" * (n_out > 0)
    ax = axes(ax, xlabel=text(name), ylabel="density x prior", title=title)
    if width:
        middles = width * np.sinh(middles)
        ax.set_xscale("asinh", linear_width=width)
        powers = np.arange(np.ceil(np.log10(width)), np.log10(middles[-1]))
        ax.set_xticks([0, *10 ** powers[:: 1 + len(powers) // 8]])
    lines = [
        ax.plot(middles, curve, color=colour)[0]
        for curve, colour in zip(curves, class_colours(len(curves)), strict=True)
    ]
    ax.fill_between(middles, overlap, color="0.7")
    if len(lines) <= MOST_CLASSES:
        legend(ax, lines, target.classes)
    return ax
