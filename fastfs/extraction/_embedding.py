"""What the nonlinear extractors share: their training rows, landmarks and look-ups."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from fastfs._core.chunks import CHUNK_CELLS
from fastfs._core.limits import SquaresOverflow, require_memory
from fastfs._core.notices import warn
from fastfs._core.params import NONE, integer, one_of
from fastfs._core.table import Table
from fastfs._core.threads import spans
from fastfs._engines.points import (
    Coordinates,
    Distances,
    Points,
    as_floats,
    check_distances,
    hash_rows,
)
from fastfs._engines.symmetric import Spectrum
from fastfs.extraction._base import Extractor

_MOST_EXACT = 20_000

METRIC_DOC = """metric : {"euclidean", "precomputed"}, default="euclidean"
        With "precomputed", ``fit`` takes the square matrix of distances, and ``transform`` each
        new row's distances to the training rows.
    n_jobs : int, optional
    verbose : bool, default=False"""


class Embedding(Extractor):
    """Places its training rows, and then new rows beside them."""

    _rules = {
        "n_components": integer(1),
        "n_neighbors": integer(1),
        "metric": one_of("euclidean", "precomputed"),
        "n_landmarks": NONE | one_of("auto") | integer(2),
    }
    _shared_doc = METRIC_DOC
    _takes_sparse = _keeps_rows = True

    n_components: Any
    embedding_: np.ndarray

    @property
    def _precomputed(self) -> bool:
        return getattr(self, "metric", None) == "precomputed"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Place the rows of X, an array, data frame or sparse matrix. y is ignored."""
        return self._fit_table(self._start_fit(X))

    def _fit_table(self, table: Table, **options: Any) -> Self:
        if (self.n_components or 0) > table.shape[0]:
            raise ValueError(
                f"n_components={self.n_components}, but X has only {table.shape[0]} rows."
            )
        self._check(table, True)
        X = self._computable(
            table.values, copy=table.is_sparse or (self._keeps_rows and not self._precomputed)
        )
        points = Distances(X, np.arange(len(X))) if self._precomputed else Coordinates(X)
        self._dtype = np.dtype(table.float_dtype).name
        self.embedding_ = self._embed(points, **options)
        self.n_components_ = self.embedding_.shape[1]
        self._remember(points)
        return self

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """Fit, and return ``embedding_``."""
        return self.fit(X, y, **options).embedding_.astype(self._dtype)

    def _computable(self, X: Any, copy: bool = False) -> Any:
        return as_floats(X, copy)

    def _check(self, table: Table, square: bool) -> None:
        if self._precomputed:
            check_distances(table, square)
        else:
            table.require_finite()

    def _remember(self, points: Points) -> None:
        hashes = points.hashes if self._looks_up else np.empty(0, np.uint64)
        self._hashes, self._hashed_rows = np.unique(hashes, return_index=True)

    _looks_up = True  # False where the formula for new rows reproduces the training rows

    def transform(self, X: Any) -> np.ndarray:
        """Place new rows. A row identical to a training row gets that row's position."""
        table = self._read(self._new_rows(X))
        self._check(table, False)
        blocks = (
            [slice(None)]
            if table.is_sparse
            else spans(table.shape[0], max(CHUNK_CELLS // table.shape[1], 4096))
        )
        Z = np.concatenate(
            [self._look_up_or_place(self._computable(table.values[rows])) for rows in blocks],
            dtype=table.float_dtype,
        )
        if np.isnan(Z).any():
            raise SquaresOverflow
        return Z

    def _look_up_or_place(self, Q: Any) -> np.ndarray:
        if not len(self._hashes):
            return self._place(Q)
        hashes = hash_rows(Q)
        places = np.minimum(np.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
        Z = self.embedding_[self._hashed_rows[places]]
        new = np.flatnonzero(self._hashes[places] != hashes)
        if len(new):
            Z[new] = self._place(Q if len(new) == len(Z) else Q[new])
        return Z

    @abstractmethod
    def _embed(self, points: Points) -> np.ndarray: ...

    @abstractmethod
    def _place(self, Q: Any) -> np.ndarray: ...

    def _draw_landmarks(
        self: Any, n: int, default: int, bytes_per_pair: float
    ) -> np.ndarray | None:
        """The landmark rows, or None for an exact fit. Refuses what cannot fit in memory."""
        count = self.n_landmarks
        if count == "auto":
            count = None if n <= _MOST_EXACT else max(default, 4 * (self.n_components or 0))
        self.n_landmarks_ = None if count is None or count >= n else int(count)
        if self.n_landmarks_ is None:
            require_memory(
                bytes_per_pair * n * n,
                f"An exact fit on {n:,} rows",
                "Set n_landmarks, say to 1000.",
            )
            return None
        if count <= (self.n_components or 0):
            raise ValueError(
                f"n_landmarks={count} must be more than n_components={self.n_components}."
            )
        return np.sort(check_random_state(self.random_state).choice(n, count, replace=False))


def warn_of_lost_components(spectrum: Spectrum) -> None:
    negative = spectrum.values < -1e-8 * abs(spectrum.values).max()
    if negative.any():
        share = abs(spectrum.values[negative]).sum() / abs(spectrum.values).sum()
        message = f"Dropped {negative.sum()} negative eigenvalue(s), {share:.1%} of those found."
        warn(message, UserWarning, stacklevel=5)


def blend_near(Z: np.ndarray, nearest: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Right beside a training row, give way to its position, so that the map is continuous.

    ``distances`` are to the nearest training rows, nearest first.
    """
    away = np.minimum(
        20 * distances[:, :1] / (distances[:, :2].max(axis=1, keepdims=True) + 1e-300), 1
    )
    return away * Z + (1 - away) * nearest
