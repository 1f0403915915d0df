"""Warnings that an outer fit can silence for its inner ones.

``warnings.catch_warnings`` would do, but it changes the filters of every thread.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_silenced = ContextVar("silenced", default=False)


def warn(message: str, category: type[Warning], stacklevel: int) -> None:
    if not _silenced.get():
        warnings.warn(message, category, stacklevel=stacklevel + 1)


@contextmanager
def silence() -> Iterator[None]:
    token = _silenced.set(True)
    try:
        yield
    finally:
        _silenced.reset(token)
