"""Products with a centred table that is formed whole only if it fits in the cache."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.chunks import is_lazy, reduce_rows, refuse_collecting, stack_rows
from fastfs._core.threads import Workers, even_spans, spans
from fastfs._engines.compressed_rows import CompressedRows, in_format
from fastfs._engines.products import Products
from fastfs._engines.row_passes import combine_rows, dot_rows, normal_product
from fastfs._engines.thin_products import is_thin, thin_product
from fastfs._kernels.simd import WIDTH

_CACHED_CELLS = 1 << 16
_TASK_CELLS = 1 << 20
_LONG, _FEW_ROWS = 128, 256
_ALL = slice(None)


def has_long_rows(X: np.ndarray, k: int) -> bool:
    """Whether k dot products along each row are the quickest product with X."""
    long = X.flags.c_contiguous and X.shape[1] >= (_LONG if k > 1 else 2 * WIDTH)
    return long and k <= min(WIDTH + 1, len(X) / 4) and X.size > _CACHED_CELLS // 4


def suits_thin_product(X: np.ndarray, k: int) -> bool:
    """Whether ``thin_product`` is the quickest product of X with k columns."""
    return is_thin(len(X), k) and X.size > _CACHED_CELLS // 4 and not has_long_rows(X, k)


def project_out(vectors: np.ndarray, A: np.ndarray) -> np.ndarray:
    """Take orthonormal vectors out of A's columns, in place."""
    along = vectors.T @ A
    A -= vectors @ along if A.flags.c_contiguous else (along.T @ vectors.T).T
    return A


@dataclass(frozen=True)
class Centred:
    """Z = (X - centres[codes]) * scale. Dense blocks are centred before they are multiplied."""

    X: Any
    centres: np.ndarray  # (classes, p)
    workers: Workers
    codes: np.ndarray | None = None
    scale: np.ndarray | None = None
    mild: bool = False  # the centres are small beside the spread, and can come off afterwards

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    @cached_property
    def csc(self) -> Any:
        return in_format(self.X, "csc", self.workers)

    @cached_property
    def by_row(self) -> CompressedRows:
        return CompressedRows(in_format(self.X, "csr", self.workers))

    @cached_property
    def by_column(self) -> CompressedRows:
        return CompressedRows(self.csc)

    @cached_property
    def _whole(self) -> np.ndarray:
        return self.block(_ALL, _ALL)

    def block(self, rows: slice, columns: Any, dtype: Any = np.float64) -> np.ndarray:
        """Some of Z, as a dense array."""
        cells = self.X[rows, columns]
        if is_lazy(cells):
            raise refuse_collecting("With this many columns, this method")
        cells = cells.toarray() if sparse.issparse(cells) else cells
        centres = self.centres[:, columns]
        if self.codes is None:
            centres = centres[0]
        elif cells.strides[0] < cells.strides[1]:  # arrays of unlike orders subtract slowly
            centres = np.ascontiguousarray(centres.T).take(self.codes[rows], axis=1).T
        else:
            centres = centres[self.codes[rows]]
        if cells.dtype != dtype == np.float64:  # NumPy converts slowly while it subtracts
            out = np.array(cells, dtype)
            out -= centres
        else:
            out = np.subtract(cells, centres, out=np.empty_like(cells, dtype, subok=False))
        if self.scale is not None:
            out *= self.scale[columns]
        return out

    def raw_columns(self, columns: Any) -> Any:
        return (self.csc if sparse.issparse(self.X) else self.X)[:, columns]

    def columns(self, columns: Any) -> np.ndarray:
        """Whole columns of Z."""
        source = replace(self, X=self.csc) if sparse.issparse(self.X) else self
        return source.block(_ALL, columns)

    def times(self, V: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        """Z @ V, for V of shape (p, k). Sums are float64 whatever the result's ``dtype``."""
        if is_lazy(self.X):
            return self._over_chunks("times", stack_rows, V).astype(dtype, copy=False)
        if sparse.issparse(self.X):
            V = V if self.scale is None else V * self.scale[:, None]
            shifts = self.centres @ V
            if self.codes is None:
                return self.by_row.times(V, self.workers, shifts[0]).astype(dtype, copy=False)
            return (self.by_row.times(V, self.workers) - shifts[self.codes]).astype(
                dtype, copy=False
            )
        k = V.shape[1]
        if self.codes is None:
            scaled = V if self.scale is None else V * self.scale[:, None]
            if suits_thin_product(self.X, k):
                return thin_product(self.X, self.centres[0], scaled, 0, dtype, self.workers)[0]
            if has_long_rows(self.X, k):
                return dot_rows(self.X, self.centres[0], scaled, dtype, self.workers)
        if self.shape[0] <= _FEW_ROWS and self.X.size > _CACHED_CELLS:
            return self._times_by_strips(V).astype(dtype, copy=False)
        out = np.empty((self.shape[0], k), dtype)
        height, width = self._tile(k)

        def multiply(task: slice) -> None:
            for part in spans(task.stop - task.start, height):
                rows = slice(task.start + part.start, task.start + part.stop)
                with np.errstate(invalid="ignore", over="ignore"):
                    pieces = (self.block(rows, c) @ V[c] for c in spans(self.shape[1], width))
                    out[rows] = sum(pieces, next(pieces))

        tasks = spans(self.shape[0], height * max(_TASK_CELLS // (height * self.shape[1]), 1))
        self.workers.run(multiply, tasks, self._cost(k), blas=len(tasks) > 1)
        return out

    def _times_by_strips(self, V: np.ndarray) -> np.ndarray:
        """With few rows, threads share the columns, and so each reads only its part of V."""
        (n, p), total = self.shape, np.zeros((self.shape[0], V.shape[1]))
        quiet = np.errstate(invalid="ignore", over="ignore")  # callers look for gaps afterwards
        self.workers.run(
            quiet(lambda columns: self.block(_ALL, columns) @ V[columns]),
            even_spans(p, _CACHED_CELLS / n),
            self._cost(V.shape[1]),
            fold=quiet(total.__iadd__),
            blas=True,
        )
        return total

    def transposed_times(self, U: np.ndarray) -> np.ndarray:
        """Z.T @ U, for U of shape (n, k)."""
        n, p = self.shape
        if is_lazy(self.X):
            return self._over_chunks("transposed_times", np.add, None, U)
        if sparse.issparse(self.X):
            if self.codes is None:
                out = self.by_column.times(U, self.workers, np.ones(n) @ U, self.centres[0])
            else:
                out = self.by_column.times(U, self.workers) - self._centres_times(U)
            return out if self.scale is None else out * self.scale[:, None]
        if self.X.size <= _CACHED_CELLS:
            return (U.T @ self._whole).T
        simple = self.codes is None and self.scale is None
        if self.mild and not simple and self.X.flags.f_contiguous:
            plain = Centred(self.X, np.zeros((1, p)), self.workers, mild=True)
            out = plain.transposed_times(U) - self._centres_times(U)
            return out if self.scale is None else out * self.scale[:, None]
        raw = self.mild and simple and self.X.dtype == np.float64
        if not raw and self.X.flags.c_contiguous and U.shape[1] <= 16 and p >= min(n, 32):
            out = combine_rows(self.X, self.centres, self.codes, U, self.workers)
            return out if self.scale is None else out * self.scale[:, None]
        if self.mild and simple and not raw and has_long_rows(self.X.T, U.shape[1]):
            out = dot_rows(self.X.T, np.zeros(n), U, float, self.workers)
            return out - self.centres.T * U.sum(axis=0)
        if (
            raw
            and self.X.flags.f_contiguous
            and self.X.size > _TASK_CELLS
            and U.shape[1] > 2
            and is_thin(p, U.shape[1])
        ):
            out = thin_product(self.X.T, None, U, 0, float, self.workers)[0]
            return out - self.centres.T * U.sum(axis=0)
        out = np.zeros((U.shape[1], p))
        height, width = self._tile(U.shape[1], _TASK_CELLS if raw else _CACHED_CELLS)

        def multiply(task: tuple[slice, slice]) -> tuple[slice, np.ndarray]:
            span, columns = task
            total = np.zeros((U.shape[1], columns.stop - columns.start))
            for part in spans(span.stop - span.start, height):
                rows = slice(span.start + part.start, span.start + part.stop)
                total += U[rows].T @ (self.X[rows, columns] if raw else self.block(rows, columns))
            return columns, total

        def fold(result: tuple[slice, np.ndarray]) -> None:
            out[:, result[0]] += result[1]

        tasks = [
            (r, c) for r in spans(n, max(_TASK_CELLS // width, height)) for c in spans(p, width)
        ]
        self.workers.run(multiply, tasks, self._cost(U.shape[1]), fold=fold, blas=len(tasks) > 1)
        return (out - np.outer(U.sum(axis=0), self.centres) if raw else out).T

    def _centres_times(self, U: np.ndarray) -> np.ndarray:
        """centres[codes].T @ U."""
        if self.codes is None:
            return np.outer(self.centres, U.sum(axis=0))
        n, shape = len(U), (len(self.centres), len(U))
        return self.centres.T @ (
            sparse.csc_array((np.ones(n), self.codes, np.arange(n + 1)), shape) @ U
        )

    def through_rows(self, V: np.ndarray) -> np.ndarray:
        return self.transposed_times(self.times(V))

    def through_columns(self, U: np.ndarray) -> np.ndarray:
        return self.times(self.transposed_times(U))

    @property
    def narrow_cost(self) -> float | None:
        """Of either of those with a narrow block, in nanoseconds, if the table is sparse."""
        return 2 * self.X.nnz + 5 * sum(self.shape) if sparse.issparse(self.X) else None

    def normal_times(self, v: np.ndarray, weights: np.ndarray, plus: Any = 0.0) -> np.ndarray:
        """Z.T @ (weights * (Z @ v + plus)), about one centre and unscaled."""
        assert self.codes is None and self.scale is None
        if isinstance(self.X, np.ndarray) and self.X.flags.forc:
            return normal_product(self.X, self.centres[0], v, plus, weights, self.workers)
        if not sparse.issparse(self.X) or np.ndim(plus):
            along = self.times(v[:, None])[:, 0] + plus
            return self.transposed_times((weights * along)[:, None])[:, 0]
        centre = self.centres[0]
        shift = float(centre @ v - plus)
        if self.X.nnz > _TASK_CELLS // 4:  # in the cache, two passes that only gather are faster
            return self.by_row.normal_times(v, shift, centre, weights, self.workers)
        u = weights * self.by_row.times(v, self.workers, shift)
        return self.by_column.times(u, self.workers, u.sum(), centre)

    def projected_products(self, V: np.ndarray) -> np.ndarray:
        """(Z @ V).T @ (Z @ V), without holding Z @ V."""
        if is_lazy(self.X):
            return self._over_chunks("projected_products", np.add, V)
        return self._products_of(lambda block: block @ V, V.shape[1])

    def products_without(self, V: np.ndarray) -> np.ndarray:
        """The products of the columns, once orthonormal V has been taken out of the rows."""
        if is_lazy(self.X):
            return self._over_chunks("products_without", np.add, V)
        return self._products_of(lambda block: project_out(V, block.T).T, len(V))

    def _products_of(self, mapped: Callable[[np.ndarray], np.ndarray], width: int) -> np.ndarray:
        (n, p), total = self.shape, np.zeros((width, width))
        height = max(_CACHED_CELLS // p, 256)

        def multiply(task: slice) -> np.ndarray:
            products = Products(width)
            for rows in spans(task.stop - task.start, height):
                block = self.block(slice(task.start + rows.start, task.start + rows.stop), _ALL)
                products.add(mapped(block), Workers(1))
            return products.matrix(Workers(1))

        tasks = even_spans(n, max(n / 16, 4 * height))
        self.workers.run(multiply, tasks, self._cost(width), fold=total.__iadd__, blas=True)
        return total

    def _over_chunks(
        self, method: str, combine: Any, shared: Any, by_row: Any = None
    ) -> np.ndarray:
        blank = Centred(None, self.centres, Workers(1), None, self.scale, self.mild)
        return reduce_rows(
            self.X, partial(_on_chunk, blank, method, shared), combine, self.codes, by_row
        )

    def _tile(self, k: int, cells: int = _CACHED_CELLS) -> tuple[int, int]:
        """A block's shape: cache-sized and long in memory order, unless the product dominates."""
        n, p = self.shape
        cells = max(cells, _CACHED_CELLS * (1 if k < 64 else 8))
        by_column = self.X.strides[0] < self.X.strides[1]
        width = min(p, cells // min(n, cells // (128 if by_column else 1024)))
        return cells // width, width

    def _cost(self, k: int) -> float:
        return self.shape[0] * self.shape[1] * (0.5 + 0.02 * k)


def _on_chunk(
    blank: Centred, method: str, shared: Any, chunk: Any, codes: Any, by_row: Any
) -> np.ndarray:
    return getattr(replace(blank, X=chunk, codes=codes), method)(
        by_row if shared is None else shared
    )
