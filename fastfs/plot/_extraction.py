"""Pictures of classes, components and maps."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from scipy.ndimage import gaussian_filter1d
from sklearn.utils.validation import check_is_fitted

from fastfs._core.table import column_names, find_columns, read_table
from fastfs._core.target import read_target
from fastfs._engines.design import dense_column
from fastfs._engines.points import dense
from fastfs.plot._axes import axes, count_along_x, legend, text

_MOST_CLASSES = 20
_BINS = 512


def _colours(count: int) -> list[Any]:
    return (
        [f"C{c}" for c in range(count)]
        if count <= 10
        else list(colormaps["turbo"](np.linspace(0, 1, count)))
    )


def explained_variance(extractor: Any, *, ax: Any = None) -> Any:
    """Each component's share of the variance, and their running sum."""
    check_is_fitted(extractor)
    ax = axes(ax, xlabel="component", ylabel="share of variance", ylim=(0, 1.02))
    shares = extractor.explained_variance_ratio_
    ax.stairs(shares, np.arange(len(shares) + 1) + 0.5, fill=True, label="each")
    ax.plot(
        np.arange(len(shares)) + 1,
        shares.cumsum(),
        color="C1",
        marker="." if len(shares) < 50 else "",
        label="together",
    )
    count_along_x(ax)
    ax.legend(loc="center right")
    return ax


def class_densities(X: Any, y: Any, feature: Any = 0, *, ax: Any = None) -> Any:
    """Each class's density, times its prior, along one column given by name or index.

    The shaded overlap is the error of the best classifier on that column.
    """
    table = read_table(np.reshape(np.asarray(X), (-1, 1)) if np.ndim(X) == 1 else X)
    (column,) = columns = find_columns([feature], table.names, table.shape[1], "feature")
    table.take(columns).require_numbers()
    x = dense_column(table.values, column).astype(np.float64)
    target = read_target(y, table.shape[0], "classes")
    x, codes = x[np.isfinite(x)], target.values[np.isfinite(x)]
    edges = np.linspace(-0.2, 1.2, _BINS + 1) * (np.ptp(x) or 1) + x.min()
    step, middles, curves = edges[1] - edges[0], (edges[:-1] + edges[1:]) / 2, []
    for code in range(target.n_classes):
        own = x[codes == code]
        width = 1.06 * own.std() * len(own) ** -0.2 if len(own) else 0.0  # Silverman's rule
        curves.append(
            gaussian_filter1d(
                np.histogram(own, edges)[0] / (len(x) * step), max(width / step, 1), mode="constant"
            )
        )
    overlap = np.sum(curves, axis=0) - np.max(curves, axis=0)
    name = table.names[column] if table.names else getattr(X, "name", None) or f"x{column}"
    ax = axes(
        ax, xlabel=text(name), ylabel="density x prior", title=f"overlap {overlap.sum() * step:.1%}"
    )
    lines = [
        ax.plot(middles, curve, color=colour)[0]
        for curve, colour in zip(curves, _colours(len(curves)), strict=True)
    ]
    ax.fill_between(middles, overlap, color="0.7")
    if len(lines) <= _MOST_CLASSES:
        legend(ax, lines, target.classes)
    return ax


def embedding(Z: Any, y: Any = None, *, ax: Any = None) -> Any:
    """The first two components, coloured by class or by a quantity."""
    names = column_names(Z) or ["component 1", "component 2"]
    points = dense(read_table(Z).values[:, :2])
    if points.shape[1] == 1:
        points = np.column_stack([points, np.random.default_rng(0).random(len(points))])
        names = [names[0], "(jitter)"]
    ax = axes(ax, xlabel=text(names[0]), ylabel=text(names[1]))
    style = {
        "s": np.clip(8000 / len(points), 0.5, 16),
        "linewidths": 0,
        "rasterized": len(points) > 5000,
    }
    target = None if y is None else read_target(y, len(points), must_vary=False)
    if target is None:
        ax.scatter(*points.T, **style)
    elif not 0 < target.n_classes <= _MOST_CLASSES:
        ax.figure.colorbar(ax.scatter(*points.T, c=target.values, **style), ax=ax)
    else:
        colours = _colours(target.n_classes)
        for code, colour in enumerate(colours):
            ax.scatter(*points[target.values == code].T, color=colour, **style)
        legend(ax, [ax.plot([], [], "o", color=colour)[0] for colour in colours], target.classes)
    return ax


def _cells(som: Any, values: np.ndarray, label: str, cmap: str, ax: Any) -> Any:
    sides = 6 if som.topology == "hexagonal" else 4
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    corners = np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * np.cos(np.pi / sides))
    ax = axes(ax, aspect="equal", xticks=[], yticks=[], frame_on=False)
    cells = ax.add_collection(
        PolyCollection(
            som.grid_[:, None, ::-1] + corners, array=values.ravel(), cmap=cmap, edgecolors="face"
        )
    )
    ax.autoscale_view()
    ax.yaxis.set_inverted(True)
    ax.figure.colorbar(cells, ax=ax, label=label)
    return ax


def som_u_matrix(som: Any, *, ax: Any = None) -> Any:
    """Each node's mean distance to its neighbours. Dark ridges part the clusters."""
    return _cells(som, som.u_matrix_, "distance to adjacent nodes", "bone_r", ax)


def som_hits(som: Any, *, ax: Any = None) -> Any:
    """How many training rows each node won."""
    check_is_fitted(som)
    return _cells(som, som.hits_, "rows", "Blues", ax)


def gtm_map(gtm: Any, X: Any, y: Any = None, *, ax: Any = None) -> Any:
    """The rows on a GTM's map, over its magnification: darker where the sheet is stretched."""
    ax = axes(ax)
    ax.imshow(
        gtm.magnification_.T,
        extent=(-1.05, 1.05, -1.05, 1.05),
        origin="lower",
        cmap="Greys",
        alpha=0.4,
        interpolation="bicubic",
    )
    return embedding(np.asarray(gtm.transform(X)), y, ax=ax)


def principal_curve(curve: Any, X: Any, *, features: Any = (0, 1), ax: Any = None) -> Any:
    """The curve over two columns of X, with the rows coloured by their arc length."""
    arcs, table = np.asarray(curve.transform(X))[:, 0], read_table(X)
    columns = find_columns(features, table.names, table.shape[1], "features")
    ax = embedding(table.values[:, columns], arcs, ax=ax)
    ax.plot(*curve.curve_[:, columns].T, color="C3", linewidth=2)
    first, second = (text(table.names[j]) if table.names else f"x{j}" for j in columns)
    return axes(ax, xlabel=first, ylabel=second)
