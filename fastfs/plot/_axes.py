"""Axes, and users' text on them."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

MOST_CLASSES = 20  # in a legend
_LONGEST = 32


def axes(ax: Any, **labels: Any) -> Any:
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    ax.set(**labels)
    return ax


def text(name: Any, longest: int = _LONGEST) -> str:
    """A name on one line, shortened in the middle, with $ as a sign and not a formula."""
    name = " ".join(str(name).split())
    if len(name) > longest:
        name = f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"
    return name.replace("$", r"\$")


def distinct_texts(names: Any) -> list[str]:
    """The names, shortened less if that is what tells them apart."""
    for longest in range(_LONGEST, 3 * _LONGEST, 8):
        labels = [text(name, longest) for name in names]
        if len(set(labels)) == len(set(names)):
            break
    return labels


def class_colours(count: int) -> list[Any]:
    return (
        [f"C{c}" for c in range(count)]
        if count <= 10
        else list(colormaps["turbo"](np.linspace(0, 1, count)))
    )


def legend(ax: Any, handles: list[Any], names: Any) -> None:
    """Beside the axes. Names that start with _ are kept."""
    box = ax.legend(
        handles,
        ["?"] * len(handles),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize="small",
        frameon=False,
    )
    for label, name in zip(box.get_texts(), distinct_texts(names), strict=True):
        label.set_text(name)


def count_along_x(ax: Any) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
