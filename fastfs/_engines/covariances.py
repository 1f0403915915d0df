"""Covariances of scaled columns: all at once where that is cheap, else as a search asks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.chunks import is_lazy
from fastfs._core.threads import Workers
from fastfs._engines.centred import Centred
from fastfs._engines.moments import Moments, moments

WHOLE_COLUMNS = 400  # up to here the whole matrix costs no more than a few passes
_BATCH = 16  # columns that one pass over X yields at little more than the cost of one


def is_very_tall(X: Any) -> bool:
    """Even a few dozen columns of it would outweigh its covariance, and may not be in memory."""
    return isinstance(X, np.ndarray) and len(X) >= 250_000 and X.shape[1] <= 2000


def whole_is_cheap(X: Any) -> bool:
    if is_lazy(X) or is_very_tall(X):
        return True
    return X.shape[1] <= (64 if sparse.issparse(X) else WHOLE_COLUMNS)


class Covariances:
    """Sums of products about the class means, times ``scale`` on both sides.

    There is one matrix for each class if ``per_class``, else one for all of them together.
    """

    def __init__(
        self,
        X: Any,
        codes: Any,
        found: Moments,
        scale: np.ndarray,
        per_class: bool,
        workers: Workers,
    ) -> None:
        self.Z = Centred(X, found.means, workers, codes, scale)
        self.scale, self.per_class = scale, per_class
        self.likely: np.ndarray = np.empty(0, np.intp)  # the columns likeliest to be wanted next
        self._cache: dict[int, np.ndarray] = {}
        self.whole = None
        if found.kind == "diagonal":
            squares = found.squares if per_class else found.squares.sum(axis=0, keepdims=True)
            self.diagonals = squares * scale**2
        else:
            self.whole = found.squares.reshape(-1, len(scale), len(scale)) * scale * scale[:, None]
            self.diagonals = self.whole.diagonal(axis1=1, axis2=2)

    def column(self, j: int) -> np.ndarray:
        return self._cache[j] if self.whole is None else self.whole[:, j]

    def expect(self, columns: Sequence[int]) -> None:
        """Compute these columns, and fill the last pass up with likely ones."""
        missing = [j for j in columns if j not in self._cache] if self.whole is None else []
        if not missing:
            return
        n_matrices, p = self.diagonals.shape
        batch = max(min(_BATCH // n_matrices, (1 << 22) // p), 1)
        spare = [j for j in self.likely.tolist() if j not in self._cache and j not in missing]
        missing += spare[: -len(missing) % batch]
        step = batch * max((1 << 22) // (batch * n_matrices * max(self.Z.shape)), 1)
        for start in range(0, len(missing), step):
            some = missing[start : start + step]
            U = self.Z.columns(some)
            if self.per_class:
                U = (U[:, :, None] * np.eye(n_matrices)[self.Z.codes][:, None]).reshape(len(U), -1)
            products = self.Z.transposed_times(U).T.reshape(len(some), n_matrices, p)
            self._cache.update(zip(some, np.ascontiguousarray(products), strict=True))

    def block(self, columns: np.ndarray) -> np.ndarray:
        if self.whole is not None:
            return self.whole[:, columns[:, None], columns]
        if not len(columns):
            return np.empty((len(self.diagonals), 0, 0))
        kind, scale = "per_class" if self.per_class else "pooled", self.scale[columns]
        found = moments(self.Z.raw_columns(columns), kind, self.Z.workers, self.Z.codes)
        return found.squares.reshape(-1, len(scale), len(scale)) * scale * scale[:, None]
