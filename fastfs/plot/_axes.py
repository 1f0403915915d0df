"""Axes, and users' text on them."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.ticker import MaxNLocator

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
    for label, name in zip(box.get_texts(), names, strict=True):
        label.set_text(text(name))


def count_along_x(ax: Any) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
