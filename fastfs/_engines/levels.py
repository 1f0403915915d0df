"""A table as levels, for the methods that count: bit planes if dense, level numbers if sparse."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special

from fastfs._core.arrays import compact
from fastfs._core.table import take_columns
from fastfs._core.threads import Workers, spans
from fastfs._engines.columns import Profile
from fastfs._engines.nominal import condense, honest_codes, too_many_levels
from fastfs._kernels import binning, counting

_BLOCK_CELLS = 1 << 18


def n_log_n(n: int) -> np.ndarray:
    """A table of k log2 k."""
    counts = np.arange(n + 1.0)
    return special.xlogy(counts, counts) / np.log(2)


def _planes(codes: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    planes = np.zeros((n_levels.sum(), -(-codes.shape[1] // 512) * 8), np.int64)
    counting.pack_levels(codes, np.cumsum(n_levels) - n_levels, planes)
    return planes


@dataclass
class Levels(ABC):
    """Entropies, in bits, of every column's levels."""

    n_rows: int
    n_levels: np.ndarray  # that occur
    workers: Workers

    def __post_init__(self) -> None:
        self._n_log_n = n_log_n(self.n_rows)

    def entropy_of(self, codes: np.ndarray) -> float:
        return self._entropy(self._n_log_n[np.bincount(codes)].sum())

    @abstractmethod
    def joint_entropies(self, other: np.ndarray) -> np.ndarray:
        """H(column, other) for every column."""

    @cached_property
    def entropies(self) -> np.ndarray:
        return self.joint_entropies(np.zeros(self.n_rows, np.intp))

    def information(self, other: np.ndarray) -> np.ndarray:
        """I(column; other) for every column."""
        shared = self.entropies + self.entropy_of(other) - self.joint_entropies(other)
        return np.where(shared > 1e-12, shared, 0.0)

    def _entropy(self, cell_sums: Any) -> Any:
        return (self._n_log_n[-1] - cell_sums) / self.n_rows


@dataclass
class DenseLevels(Levels):
    planes: np.ndarray  # a row of bits for each level of each column

    def __post_init__(self) -> None:
        super().__post_init__()
        self.starts = np.append(0, np.cumsum(self.n_levels))
        self.sizes = np.bitwise_count(self.planes.view(np.uint64)).sum(axis=1, dtype=np.int64)

    def members(self, levels: Any, n_flags: int | None = None) -> np.ndarray:
        """Flags of the rows in some planes."""
        return np.unpackbits(
            self.planes[levels].view(np.uint8),
            axis=1,
            count=n_flags or self.n_rows,
            bitorder="little",
        )

    def codes(self, j: int) -> np.ndarray:
        return self.members(slice(self.starts[j], self.starts[j + 1])).argmax(axis=0)

    def joint_entropies(self, other: np.ndarray) -> np.ndarray:
        sizes, out = np.bincount(other), np.empty(len(self.n_levels))
        theirs = _planes(other[None].astype(np.int32), np.array([len(sizes)]))

        def count(some: slice) -> None:
            starts, scratch = self.starts[some.start :], np.empty_like(sizes)
            counting.dense_cell_sums(
                self.planes, starts, self.sizes, theirs, sizes, self._n_log_n, scratch, out[some]
            )

        cost = len(self.planes) * len(sizes) * (2 + self.planes.shape[1] / 8)
        self.workers.run(count, spans(len(out), len(out) / (2 + cost / 2e6) + 1), cost)
        return self._entropy(out)


@dataclass
class SparseLevels(Levels):
    matrix: Any  # CSC of level numbers; the level that holds zero is number 0 and is not stored

    def codes(self, j: int) -> np.ndarray:
        return compact(self.matrix[:, [j]].toarray()[:, 0])

    def joint_entropies(self, other: np.ndarray) -> np.ndarray:
        sizes, out, M = np.bincount(other), np.empty(len(self.n_levels)), self.matrix
        shape = self.n_levels.max() + 1, len(sizes)

        def count(some: slice) -> None:
            table = np.zeros(shape, np.int64)
            counting.sparse_cell_sums(
                M.indptr[some.start :],
                M.indices,
                M.data,
                other,
                sizes,
                self._n_log_n,
                table,
                out[some],
            )

        self.workers.run(count, spans(len(out), len(out) / (2 + M.nnz / 1e6) + 1), 5 * M.nnz)
        return self._entropy(out)


def _cut(
    columns: binning.SortedColumns, rules: np.ndarray, sizes: np.ndarray, table: np.ndarray
) -> Any:
    """Return each entry's level, and per column zero's level and the number of levels."""
    longest = np.diff(columns.starts).max() + len(sizes) + 1
    scratch = binning.Scratch(
        np.empty(longest), np.empty((4, longest), np.int64), np.empty((2, len(sizes)), np.int64)
    )
    out = np.empty(len(columns.values), np.int32), *np.empty((2, len(rules)), np.int64)
    binning.cut_columns(columns, rules, sizes, table, scratch, *out)
    return out


def to_levels(
    X: Any, profile: Profile, classes: np.ndarray, rule: int, workers: Workers, most: float = np.inf
) -> DenseLevels | SparseLevels:
    """Cut numeric columns by ``rule``, and condense nominal ones of too many levels.

    Missing values are a level of their own. ``X`` is the table's values, as profiled.
    """
    rules = np.where(profile.nominal, binning.DISTINCT, rule)
    if profile.is_sparse:
        return _sparse_levels(X, rules, classes, workers)
    (n, p), sizes, table = X.shape, np.bincount(classes), n_log_n(X.shape[0])

    def cut(columns: np.ndarray) -> np.ndarray:
        cells = np.ascontiguousarray(take_columns(X, columns).T, dtype=np.float64)
        order = np.argsort(np.where(np.isnan(cells), np.inf, cells), axis=1)  # NaN slows the sort
        flat = (order + np.arange(0, cells.size, n)[:, None]).ravel()
        ordered = binning.SortedColumns(
            np.arange(0, cells.size + 1, n), cells.take(flat), classes.take(order).ravel()
        )
        codes = np.empty(cells.shape, np.int32)
        codes.ravel()[flat] = _cut(ordered, rules[columns], sizes, table)[0]
        return codes

    def pack(task: tuple[np.ndarray, Any]) -> tuple[np.ndarray, np.ndarray]:
        columns, coded = task
        codes = cut(columns) if coded is None else coded.T.astype(np.int32, order="C")
        if coded is not None and profile.n_missing[columns].any():
            codes = np.where(np.iinfo(coded.dtype).max == coded.T, -1, codes) + 1
        n_levels = codes.max(axis=1) + 1
        crowded = (
            profile.nominal[columns]
            & (n_levels > 4)
            & ((n_levels > most) | too_many_levels(n_levels, n))
        )
        for j in np.flatnonzero(crowded):
            codes[j] = honest_codes(codes[j], classes, most)
        n_levels = codes.max(axis=1) + 1
        planes = _planes(np.ascontiguousarray(codes), n_levels)
        used = planes.any(axis=1)
        return planes[used], np.repeat(columns, n_levels)[used]

    width, uncoded = max(_BLOCK_CELLS // n, 1), np.ones(p, dtype=bool)
    tasks: list[Any] = []
    for group in profile.codes:
        uncoded[group.columns] = False
        tasks += [
            (group.columns[some], group.values[:, some])
            for some in spans(len(group.columns), width)
        ]
    rest = np.flatnonzero(uncoded)
    tasks += [(rest[some], None) for some in spans(len(rest), width)]
    parts = workers.map(pack, tasks, n * (2 * p + 30 * len(rest)), label="columns")
    planes, owners = (np.concatenate(part) for part in zip(*parts, strict=True))
    return DenseLevels(n, np.bincount(owners), workers, planes[np.argsort(owners, kind="stable")])


def _sparse_levels(
    X: Any, rules: np.ndarray, classes: np.ndarray, workers: Workers
) -> SparseLevels:
    X = sparse.csc_array(X.tocsc(), dtype=np.float64, copy=True)
    X.eliminate_zeros()
    (n, p), sizes, table = X.shape, np.bincount(classes), n_log_n(X.shape[0])
    n_levels = np.empty(p, np.int64)

    def cut(some: slice) -> None:
        starts = X.indptr[some.start : some.stop + 1].astype(np.int64)
        entries = slice(starts[0], starts[-1])
        owners = np.repeat(np.arange(len(starts) - 1, dtype=np.uint16), np.diff(starts))
        order = np.argsort(X.data[entries])
        order = order[np.argsort(owners[order], kind="stable")]
        ordered = binning.SortedColumns(
            starts - starts[0], X.data[entries][order], classes[X.indices[entries][order]]
        )
        levels, zero, n_levels[some] = _cut(ordered, rules[some], sizes, table)
        X.data[entries][order] = np.where(
            levels == zero[owners], 0, levels + (levels < zero[owners])
        )

    workers.run(
        cut, spans(p, min(_BLOCK_CELLS * p // (X.nnz + 1), 1 << 16)), 60 * X.nnz, label="columns"
    )
    crowded = np.flatnonzero((rules == binning.DISTINCT) & too_many_levels(n_levels, n))
    if len(crowded):
        codes = np.column_stack(
            [condense(compact(X[:, [j]].toarray()[:, 0]), classes) for j in crowded]
        )
        n_levels[crowded] = codes.max(axis=0) + 1
        order = np.arange(p)
        order[crowded] = p + np.arange(len(crowded))
        X = sparse.hstack([X, sparse.csc_array(codes)], format="csc")[:, order]
    X.eliminate_zeros()
    return SparseLevels(n, n_levels, workers, X.astype(np.int32))
