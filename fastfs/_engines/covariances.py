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
WHOLE_CELLS = 1 << 23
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
        mild = (
            not whole_is_cheap(X)
            and ((found.means * scale) ** 2 <= 1e4 * found.variances * scale**2).all()
        )
        self.Z = Centred(X, found.means, workers, codes, scale, mild)
        self.scale, self.per_class = scale, per_class
        self.likely: np.ndarray = np.empty(0, np.intp)  # the columns likeliest to be wanted next
        self._cache: dict[int, np.ndarray] = {}
        self.whole: Any = None  # unscaled, as a search reads little of it
        self._spent = 0.0  # rough nanoseconds on parts of the matrices
        if found.kind == "diagonal":
            squares = found.squares if per_class else found.squares.sum(axis=0, keepdims=True)
            self.diagonals = squares * scale**2
        else:
            self.whole = found.squares.reshape(-1, len(scale), len(scale))
            self.diagonals = self.whole.diagonal(axis1=1, axis2=2) * scale * scale

    def column(self, j: int) -> np.ndarray:
        return (
            self._cache[j] if self.whole is None else self.whole[:, j] * self.scale * self.scale[j]
        )

    def expect(self, columns: Sequence[int]) -> None:
        """Compute these columns, and fill the last pass up with likely ones."""
        if self.whole is not None:
            return
        missing = [j for j in columns if j not in self._cache]
        n_matrices, p = self.diagonals.shape
        batch = max(min(_BATCH // n_matrices, (1 << 22) // p), 1)
        if not missing or self._buys_whole(-(-len(missing) // batch) * self.Z.X.size):
            return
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
        n = self.Z.shape[0]
        if self.whole is not None or self._buys_whole(2e5 + n * (20 + 2 * len(columns))):
            return self._scaled(self.whole[:, columns[:, None], columns], columns)
        if not len(columns):
            return np.empty((len(self.diagonals), 0, 0))
        return self._scaled(self._measure(self.Z.raw_columns(columns)), columns)

    def _measure(self, X: Any) -> np.ndarray:
        found = moments(
            X, "per_class" if self.per_class else "pooled", self.Z.workers, self.Z.codes
        )
        return found.squares.reshape(-1, X.shape[1], X.shape[1])

    def _scaled(self, matrices: np.ndarray, columns: np.ndarray) -> np.ndarray:
        scale = self.scale[columns]
        matrices *= scale
        matrices *= scale[:, None]
        return matrices

    def _buys_whole(self, cost: float) -> bool:
        """Once the parts would have cost as much as the whole, compute the whole."""
        (n, p), n_cells = self.Z.shape, self.diagonals.size * self.Z.shape[1]
        self._spent += cost
        if n_cells <= WHOLE_CELLS and self._spent > n * p * (1 + 0.01 * p) + 5 * n_cells:
            self.whole = self._measure(self.Z.X)
            self._cache.clear()
        return self.whole is not None
