"""Pictures of components and maps."""

from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from sklearn.utils.validation import check_is_fitted

from fastfs._core.table import column_names, find_columns, read_table
from fastfs._core.target import read_target
from fastfs._engines.points import dense
from fastfs.plot._axes import MOST_CLASSES, axes, class_colours, count_along_x, legend, text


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


def _dot_size(n_points: int) -> float:
    return min(max(8000 / n_points, 0.5), 16)


def embedding(Z: Any, y: Any = None, *, ax: Any = None) -> Any:
    """The first two components, coloured by class or by a quantity."""
    names = column_names(Z) or ["component 1", "component 2"]
    table = read_table(Z)
    table = table.take(np.arange(min(table.shape[1], 2)))
    table.require_numbers()
    points = dense(table.values)
    if points.shape[1] == 1:
        points = np.column_stack([points, np.random.default_rng(0).random(len(points))])
        names = [names[0], "(jitter)"]
    ax = axes(ax, xlabel=text(names[0]), ylabel=text(names[1]))
    style = {
        "s": _dot_size(len(points)),
        "linewidths": 0,
        "rasterized": len(points) > 5000,
    }
    target = None if y is None else read_target(y, len(points), must_vary=False)
    if target is None:
        ax.scatter(*points.T, **style)
    elif not 0 < target.n_classes <= MOST_CLASSES:
        label = f"class, of {target.n_classes:,} in sorted order" if target.n_classes else ""
        ax.figure.colorbar(ax.scatter(*points.T, c=target.values, **style), ax=ax, label=label)
    else:
        colours = class_colours(target.n_classes)
        for code, colour in enumerate(colours):
            own = points[target.values == code]
            # A rare class goes on top, and in larger dots.
            style["s"] = _dot_size(len(own) * len(colours))
            ax.scatter(*own.T, color=colour, zorder=1 - len(own) / len(points), **style)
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
    if len(columns) != 2:
        raise ValueError(f"features must name two columns, not {len(columns)}.")
    ax = embedding(table.values[:, columns], arcs, ax=ax)
    ax.plot(*curve.curve_[:, columns].T, color="C3", linewidth=2)
    first, second = (text(table.names[j]) if table.names else f"x{j}" for j in columns)
    return axes(ax, xlabel=first, ylabel=second)
