"""A metric over a table's columns, and the packing of its rows for the pair kernels."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.arrays import aligned, pad_columns
from fastfs._core.table import Table
from fastfs._core.threads import Workers, spans
from fastfs._engines.columns import Codes, Profile, column_ranges, row_major
from fastfs._engines.origin import central_row, nine_rows
from fastfs._kernels import pair_layouts as layouts
from fastfs._kernels.pair_layouts import COARSE_TOP, TILE, DenseRows, NoPlanes, Planes, SparseRows
from fastfs._kernels.simd import LANES, SQUARE

_EPS = 2.0**-24  # the rounding of one float32 operation
_SAMPLE_COLUMNS = 512
_BLOCK_CELLS = 1 << 19
_DENSE_CELL = 0.01  # nanoseconds for each pair
_COARSE_RUN, _FLOAT_RUN = 16, 128
# 12-bit screening pays while its error stays below this share of the distances' spread.
_COARSE_ERROR = 0.07


def whole_tiles(n: int) -> int:
    return -(-n // TILE) * TILE


@dataclass
class DenseSpace:
    """Distance is the sum over columns of diff, or of diff squared.

    A numeric diff is ``|a - b| * scale``, at most 1, and a nominal diff is 0 or 1.
    """

    values: np.ndarray  # the numeric columns: row-major float32 or float64
    low: np.ndarray
    scale: np.ndarray
    squared: bool
    columns: np.ndarray  # where those columns stand in the table
    codes: list[Codes] = field(default_factory=list)
    gaps: np.ndarray | None = None  # (n, columns with gaps) uint8, 255 where missing
    numeric_gaps: bool = False
    nominal_gaps: bool = False
    gap_diff: float = 0.0  # see ``rescale_distance``

    @property
    def n_rows(self) -> int:
        return len(self.values)

    @property
    def pair_cost(self) -> float:
        """Rough nanoseconds for one distance."""
        return 0.1 + _DENSE_CELL * len(self.scale) + 0.002 * sum(len(c.columns) for c in self.codes)

    def on(self, values: np.ndarray) -> DenseSpace:
        """The same metric on other rows, so that their packed forms can be compared with ours."""
        other = replace(self, values=values)
        vars(other)["_centre"] = self._centre
        return other

    def _sample(self, columns: slice) -> np.ndarray:
        return np.fmax(nine_rows(self.values[:, columns]), self.low[columns])  # fills the gaps

    @cached_property
    def _centre(self) -> np.ndarray:
        """Float32 then spends its digits on the bulk of the rows."""
        return central_row(self._sample(slice(None)))

    @cached_property
    def _coarse_suffices(self) -> bool:
        p = len(self.scale)
        # Doubtful pairs cost the same however many rows there are, and few rows save little.
        allowed = min(_COARSE_ERROR, self.n_rows / 10_000)
        if self.squared or self.n_rows * p < 10_000 or p >= (allowed * COARSE_TOP) ** 2 / 4:
            return False
        some = slice(None, None, 1 + p // _SAMPLE_COLUMNS)
        rows = self._sample(some)
        deviations = (rows - central_row(rows)) * self.scale[some]
        square = sorted(np.vecdot(deviations, deviations).tolist())[len(rows) // 2]
        return p / COARSE_TOP < allowed * math.sqrt(square * p / rows.shape[1])

    def pack(self, ids: np.ndarray, workers: Workers, screening: bool = False) -> DenseRows:
        """Lay out some rows. With ``screening``, tiles need only rule candidates out."""
        panels, slack, relative = self._pack_numbers(
            ids, workers, screening and self._coarse_suffices
        )
        n_columns = int(np.count_nonzero(self.scale)) + sum(len(c.columns) for c in self.codes)
        coded = [(c.values, c.n_levels) for c in self.codes]
        planes = _pack_planes(coded, self.nominal_gaps, ids) if coded else NoPlanes()
        presence: Planes | NoPlanes
        if self.gaps is None:
            presence, n_whole = NoPlanes(), n_columns
        else:
            presence = _pack_planes([(self.gaps, np.ones(self.gaps.shape[1], int))], True, ids)
            n_whole = n_columns - self.gaps.shape[1]
            relative += 5 * _EPS
            if not self.numeric_gaps:  # the error is rescaled with the distance
                slack = slack * n_columns / max(n_whole, 1)
        return DenseRows(
            ids, slack, relative, self.squared, n_columns, self.gap_diff,
            panels, planes, presence, n_whole, self.values, self.scale,
        )  # fmt: skip

    def _pack_numbers(
        self, ids: np.ndarray, workers: Workers, coarse: bool
    ) -> tuple[layouts.Panels, np.ndarray, float]:
        """Return the panels, and the absolute and relative bounds on their tiles' error."""
        p, n_padded = len(self.scale), whole_tiles(len(ids))
        words = aligned((n_padded // LANES, (p + 1) // 2 if coarse else p, LANES))
        sums, sizes = np.zeros((2, n_padded))
        centre, scale = np.zeros((2, p + SQUARE))
        centre[:p] = self.low if coarse or not p else self._centre
        scale[:p] = self.scale * COARSE_TOP if coarse else self.scale

        def pack(rows: slice) -> None:
            out = words[rows.start // LANES :], sums[rows], sizes[rows]
            scratch = aligned((LANES, layouts.STRIP), zeroed=False)
            layouts.pack_numbers(
                self.values,
                ids[rows],
                centre,
                scale,
                coarse,
                *out,
                scratch,
                scratch.view(np.uint16),
            )

        if p:
            workers.run(pack, spans(len(ids), whole_tiles(1 + (1 << 18) // p)), len(ids) * p / 2)
        run, step = (_COARSE_RUN, 1 / COARSE_TOP) if coarse else (_FLOAT_RUN, 1.0)
        n_nominal = sum(len(c.columns) for c in self.codes)
        rounding = (min(run, p) + p / run + n_nominal / 1024 + 8) * _EPS if p else 0.0
        n_columns = p + n_nominal
        kind: type[layouts.Panels]
        if self.numeric_gaps:
            kind = layouts.CoarseGappedDiffs if coarse else layouts.GappedDiffs
            kind = layouts.GappedSquares if self.squared else kind
            slack = np.full(n_padded, n_columns * (1.001 * step if coarse else 8 * _EPS))
        elif self.squared:
            # Rounding the inputs moves the root by e <= 2 eps |x|; 2 d e <= d^2 / 1e5 + 1e5 e^2.
            kind, slack = layouts.Squares, 1.1e5 * (2 * _EPS * sizes) ** 2 + 1e-30
            rounding += 1e-5 if p else 0.0
        elif coarse:
            kind, slack = layouts.CoarseMinima, np.full(n_padded, p * (step + 4 * rounding))
        else:
            kind, slack = layouts.Minima, 4 * rounding * sizes + 1e-30
            rounding *= 2
        by_minima = kind in (layouts.Minima, layouts.CoarseMinima)
        offsets = (sums * step if by_minima else np.zeros(n_padded)).astype(np.float32)
        unit = np.float32(-2 * step if by_minima else step)
        return kind(words, offsets, unit, run), slack if p else np.zeros(n_padded), rounding


def _pack_planes(coded: list[tuple[np.ndarray, np.ndarray]], gapped: bool, ids: Any) -> Planes:
    """Pack arrays of codes, each given with its columns' numbers of levels."""
    most_levels = [np.maximum.reduceat(n, np.arange(0, len(n), 32)).tolist() for _, n in coded]
    depths = [[(most - 1).bit_length() + gapped for most in part] for part in most_levels]
    starts = np.array([0, *accumulate(chain(*depths))], np.int64)
    words = aligned((whole_tiles(len(ids)) // LANES, starts[-1], LANES), np.uint32)
    planes, first = Planes(words, starts, gapped), 0
    for (codes, _), depth in zip(coded, depths, strict=True):
        missing, padded = int(np.iinfo(codes.dtype).max), pad_columns(codes, 32)
        if padded.shape != codes.shape and gapped:
            padded[:, codes.shape[1] :] = missing
        layouts.pack_planes(padded, ids, missing, planes, first)
        first += len(depth)
    return planes


def _sparse_pair_cost(X: Any) -> float:
    return 2 + 0.2 * X.nnz / X.shape[0]


def sparse_unit(X: Any) -> float:
    return 2.0 ** (np.frexp(abs(X.data).max(initial=0))[1] + 1)


def has_whole_distances(X: Any) -> bool:
    """Whether those between CSR rows, squared or not, are whole numbers that fit float32."""
    largest = min(abs(X.data).max(initial=0), 1 / _EPS)
    small = 4 * largest**2 * np.diff(X.indptr).max() < 1 / _EPS
    return bool(small and np.array_equal(X.data, X.data.round()))


@dataclass
class SparseSpace:
    """The same metric on a CSR matrix that is scaled already."""

    values: Any
    squared: bool
    n_columns: int
    euclidean: bool = False  # diffs are squared, and none is missing or reaches the cap of 1
    exact: bool = False  # float32 holds every distance, so a tie needs no second look
    gap_diff: float = 0.0

    @property
    def n_rows(self) -> int:
        return self.values.shape[0]

    @property
    def pair_cost(self) -> float:
        return _sparse_pair_cost(self.values)

    def pack(self, ids: np.ndarray, workers: Workers, screening: bool = False) -> SparseRows:
        X, n_padded = self.values[ids], whole_tiles(len(ids))
        indptr, indices = X.indptr.astype(np.int64), X.indices.astype(np.int64)
        rows = np.repeat(np.arange(len(ids)), np.diff(indptr))
        missing = np.isnan(X.data)
        to_zero = np.minimum(abs(X.data), 1)
        to_zero[missing] = 0
        to_zero *= to_zero if self.squared else 1
        norms = np.bincount(rows, to_zero, n_padded).astype(np.float64)
        n_missing = np.bincount(rows[missing], minlength=n_padded)

        # By column, and then stably by tile, which small integers let NumPy do by radix.
        order = type(X)((np.arange(X.nnz), X.indices, X.indptr), X.shape).tocsc().data
        tiles = (rows // TILE).astype(np.min_scalar_type(n_padded // TILE))
        order = order.take(tiles.take(order).argsort(kind="stable"))
        columns = indices.take(order)  # each tile's cells stay in its own stretch
        starts = np.ones(len(order) + 1, bool)
        starts[1:-1] = (tiles[1:] != tiles[:-1]) | (columns[1:] != columns[:-1])
        starts = starts.nonzero()[0]
        tiles, columns = tiles.take(starts[:-1]), columns.take(starts[:-1])
        # The other row's norm is bounded by this one's and their distance, but for gaps.
        gapped = np.isnan(self.values.data).any()
        slack = 1e-12 * ((norms + 1) * self.n_columns if gapped else norms) + 1e-37
        slack, relative = (0 * slack, 0.0) if self.exact else (slack, 4 * _EPS)
        return SparseRows(
            ids, slack, relative, self.squared, self.euclidean, self.n_columns, self.gap_diff,
            indptr, indices, X.data,
            norms, n_missing, np.searchsorted(tiles, np.arange(n_padded // TILE + 1)), columns,
            starts, (rows & (TILE - 1)).astype(np.int32).take(order), X.data.take(order),
        )  # fmt: skip


Space = DenseSpace | SparseSpace


def dense_if_quicker(table: Table) -> Table:
    """A sparse table of no more than one block, made dense if its pairs then cost less."""
    X, (n, p) = table.values, table.shape
    if not table.is_sparse or n * p > _BLOCK_CELLS or _DENSE_CELL * p > _sparse_pair_cost(X):
        return table
    return replace(table, values=X.toarray(order="C"))


def range_space(profile: Profile, workers: Workers, squared: bool = False) -> Space:
    """The metric of the Relief family: numeric columns are scaled by their range."""
    X, varies = profile.values, profile.varies
    numeric = varies & ~profile.nominal
    scale = np.zeros(len(varies))
    np.divide(0.5, profile.high / 2 - profile.low / 2, scale, where=numeric)  # halves: no overflow
    if profile.is_sparse:
        X = X.copy()
        X.data = np.where(varies[X.indices], X.data * (scale + profile.nominal)[X.indices], 0)
        X.eliminate_zeros()
        return SparseSpace(X, squared, max(int(varies.sum()), 1), exact=has_whole_distances(X))

    gapped = np.logical_and(varies, profile.n_missing)
    gaps = None
    if np.count_nonzero(gapped):
        missing = np.isnan(X)
        gaps = np.negative((missing if gapped.all() else missing[:, gapped]).view(np.uint8))
    # A few unused columns, at a scale of zero, cost less than a copy without them.
    columns, low = np.arange(len(varies)), profile.low
    if np.count_nonzero(numeric) <= 0.75 * len(columns):
        columns = numeric.nonzero()[0]
        X, low, scale = X.take(columns, axis=1), low[columns], scale[columns]
    values = row_major(X, workers, np.promote_types(X.dtype, np.float32))
    numeric_gaps = bool(np.count_nonzero(profile.n_missing[columns]))  # unused columns' too
    nominal_gaps = gaps is not None and bool((gapped & profile.nominal).any())
    return DenseSpace(
        values, low, scale, squared, columns, profile.codes, gaps, numeric_gaps, nominal_gaps
    )


def euclidean_space(X: Any, workers: Workers) -> tuple[Space, float]:
    """Squared Euclidean distance on finite numbers, in a unit that is returned with it.

    The unit is a power of two above every column's range, so any data fit float32 unrounded.
    """
    p = X.shape[1]
    if sparse.issparse(X):
        X = X.tocsr().astype(np.float64)
        unit, exact = sparse_unit(X), has_whole_distances(X)
        X.data /= unit
        return SparseSpace(X, True, p, euclidean=True, exact=exact), unit
    X = row_major(X, workers, np.result_type(X.dtype, np.float32))
    low, high, _ = column_ranges(X, workers)
    unit = 2.0 ** np.frexp((high - low).max())[1]
    return DenseSpace(X, low, np.full(p, 1 / unit), True, np.arange(p)), unit
