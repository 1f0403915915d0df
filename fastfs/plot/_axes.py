"""Axes, and users' text on them."""

from itertools import takewhile
from operator import eq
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


def text(name: Any) -> str:
    """A name on one line, shortened in the middle, with $ as a sign and not a formula."""
    name = " ".join(str(name).split())
    if len(name) > _LONGEST:
        name = f"{name[: _LONGEST // 2]}…{name[1 - _LONGEST // 2 :]}"
    return name.replace("$", r"\$")


def distinct_texts(names: Any) -> list[str]:
    """Names that would be shortened alike keep the part from where they first differ."""
    whole = [str(name) for name in names]
    short = [text(name) for name in whole]
    labels = []
    for name, label in zip(whole, short, strict=True):
        alike = {other for other, theirs in zip(whole, short, strict=True) if theirs == label}
        same = sum(takewhile(bool, map(eq, min(alike), max(alike), strict=False)))
        cut = max(same - 6, 0) if len(alike) > 1 else 0
        labels.append(text(f"…{name[cut:]}") if cut else label)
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
