"""Pictures of selectors, searches and paths."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastfs.plot._axes import axes, count_along_x, distinct_texts, legend


def scores(selector: Any, *, top: int = 25, ax: Any = None) -> Any:
    """The best columns' scores by name. Selected columns are in colour."""
    table, total = selector.summary(), selector.n_features_in_
    if "score" not in table:
        raise TypeError(
            f"{type(selector).__name__} scores subsets, not columns. Use search_history."
        )
    ax = axes(ax, xlabel="score", title=f"best {top} of {total:,} columns" if total > top else "")
    values = np.array(table["score"][:top])
    ax.barh(
        range(len(values)),
        values,
        color=["C0" if kept else "0.75" for kept in table["selected"][:top]],
    )
    ax.set_yticks(range(len(values)), distinct_texts(table["feature"][:top]), fontsize="small")
    ax.set_ylim(len(values) - 0.4, -0.6)
    return ax


def stability(selector: Any, *, top: int = 25, ax: Any = None) -> Any:
    """A :class:`fastfs.StabilitySelector`'s frequencies, and its threshold."""
    ax = scores(selector, top=top, ax=ax)
    if selector.threshold is not None:
        ax.axvline(selector.threshold, color="black", linestyle="--", linewidth=1)
    return axes(
        ax, xlim=(0, 1), xlabel=f"selection frequency (stability {selector.stability_:.2f})"
    )


def search_history(selector: Any, *, ax: Any = None) -> Any:
    """The best score that a search saw at each size, with its choice ringed."""
    check_is_fitted(selector)
    ax, history = axes(ax, xlabel="size", ylabel="score"), selector.history_
    ax.plot(list(history), [entry["score"] for entry in history.values()], marker=".")
    size = next(
        (
            size
            for size, entry in history.items()
            if np.array_equal(entry["subset"], selector.subset_)
        ),
        len(selector.subset_),
    )
    ax.plot(size, selector.score_, "o", color="C3", fillstyle="none", markersize=12)
    count_along_x(ax)
    return ax


def _band(ax: Any, x: np.ndarray, means: np.ndarray, errors: np.ndarray) -> None:
    ax.plot(x, means, marker=".")
    ax.fill_between(x, means - errors, means + errors, alpha=0.2)


def dimension_curve(curve: Any, *, ax: Any = None) -> Any:
    """The result of :func:`fastfs.dimension_curve`, with one standard error either side."""
    ax = axes(ax, xlabel="size", ylabel="cross-validated score")
    _band(ax, curve.sizes, curve.mean_scores, curve.std_errors)
    ax.axvline(curve.best_size, color="C3", label=f"best: {curve.best_size}")
    ax.axvline(
        curve.one_se_size,
        color="C2",
        linestyle="--",
        label=f"within one error: {curve.one_se_size}",
    )
    if curve.nested_score is not None:
        ax.axhline(
            curve.nested_score,
            color="0.4",
            linestyle=":",
            label=f"nested: {curve.nested_score:.3g}",
        )
    count_along_x(ax)
    if curve.sizes[-1] > 30 * curve.sizes[0]:
        ax.set_xscale("log")
    ax.legend()
    return ax


def lasso_path(path: Any, names: Any = None, *, top: int = 10, ax: Any = None) -> Any:
    """The weights along a :func:`fastfs.lasso_path`. The first columns to enter are named."""
    several = path.coefs.ndim == 3
    ax = axes(
        ax, xscale="log", xlabel="alpha", ylabel="length of the weights" if several else "weight"
    )
    weights = np.linalg.norm(path.coefs, axis=0) if several else path.coefs
    used = np.flatnonzero(weights.any(axis=1))
    used = used[np.argsort((weights[used] != 0).argmax(axis=1), kind="stable")]
    if len(used) > top:
        ax.plot(path.alphas, weights[used[top:]].T, color="0.8", linewidth=0.5)
    lines = [ax.plot(path.alphas, weights[j])[0] for j in used[:top]]
    legend(ax, lines, [f"x{j}" if names is None else list(names)[j] for j in used[:top]])
    ax.xaxis.set_inverted(True)
    return ax


def cv_curve(model: Any, *, ax: Any = None) -> Any:
    """The validation error against alpha, of a model or selector that chose its alpha."""
    check_is_fitted(model)
    errors = getattr(model, "mse_path_", getattr(model, "loss_path_", None))
    alphas = getattr(model, "alphas_", None)
    if errors is None or alphas is None:
        raise ValueError(f"This {type(model).__name__} did not choose alpha by cross-validation.")
    if errors.ndim == 3:
        best = list(model.l1_ratio).index(model.l1_ratio_)
        errors, alphas = errors[best], alphas[best]
    errors = errors.reshape(len(alphas), -1)
    ax = axes(ax, xscale="log", xlabel="alpha", ylabel="validation error")
    _band(
        ax, alphas, errors.mean(axis=1), errors.std(axis=1) / np.sqrt(max(errors.shape[1] - 1, 1))
    )
    ax.axvline(model.alpha_, color="C3", label=f"chosen: {model.alpha_:.3g}")
    ax.xaxis.set_inverted(True)
    ax.legend()
    return ax
