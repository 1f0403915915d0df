"""Progress bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

lazy from tqdm.auto import tqdm


@contextmanager
def progress_bar(shown: bool, total: int | None, label: str | None) -> Iterator[Callable[..., Any]]:
    """Yield a function that moves the bar on by one step, or by its argument."""
    if not shown:
        yield lambda steps=1: None
        return
    with tqdm(total=total, desc=label) as bar:
        yield bar.update
