"""Criteria made of scatter matrices, and R^2."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastfs._core.params import FLAG
from fastfs._engines.moments import table_moments
from fastfs._engines.subset_factor import Groups, SubsetFactor
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._factored import Factored, Scaled
from fastfs.criteria._protocol import Criterion, Evaluator

_LARGEST_RATIO = 1e13  # for classes with no spread; finite, so that such subsets still compare


@dataclass(frozen=True)
class TraceRatio(Criterion):
    """tr(Sb) / tr(Sw), in O(np) time.

    It is not monotone, it depends on units, and a copy of a column counts again.

    Parameters
    ----------
    standardize : bool, default=False
        Scale the columns to unit variance first.
    """

    standardize: bool = False
    task = "classes"

    def bind(self, data: Dataset) -> Evaluator:
        FLAG.check("standardize", self.standardize)
        codes = data.require_classes(self)
        design, columns = data.design(every_level=True)
        found = table_moments(design, "diagonal", data.workers, codes)
        parts = np.array([found.between, found.within])
        if self.standardize:
            parts /= np.where(parts.sum(axis=0) > 0, parts.sum(axis=0), 1)
        return _Ratio(_sum_by_group(parts, columns.of(data.items)))


def _sum_by_group(parts: np.ndarray, groups: Groups) -> np.ndarray:
    owners = groups.owners
    return np.array(
        [np.bincount(owners, part[groups.members], len(groups)) for part in parts], float
    )


def _ratio(parts: np.ndarray) -> np.ndarray:
    return parts[0] / np.maximum(parts[1], parts[0] / _LARGEST_RATIO + 1e-300)


class _Ratio(Evaluator):
    cost = 50.0

    def __init__(self, parts: np.ndarray) -> None:
        self.parts = parts

    def score_many(self, subsets: Groups) -> np.ndarray:
        return _ratio(_sum_by_group(self.parts, subsets))

    def score_additions(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        return _ratio(
            self.parts[:, list(subset)].sum(axis=1, keepdims=True) + self.parts[:, candidates]
        )

    def score_removals(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        # Sums from both ends, as subtracting a column of huge units would leave only rounding.
        padded = np.pad(self.parts[:, list(subset)], ((0, 0), (1, 1)))
        others = padded.cumsum(axis=1)[:, :-2] + padded[:, ::-1].cumsum(axis=1)[:, -3::-1]
        return _ratio(others[:, np.searchsorted(subset, candidates)])

    def optimum(self, size: int, forced: Sequence[int], free: np.ndarray) -> np.ndarray:
        """Dinkelbach's iteration: rank by between - ratio * within until the ratio stops rising."""
        best, ratio = free[:0], -1.0
        while True:
            merit = self.parts[0, free] - max(ratio, 0) * self.parts[1, free]
            chosen = free[np.argsort(-merit, kind="stable")[: size - len(forced)]]
            subset = np.sort(np.concatenate([np.asarray(forced, np.intp), chosen]))
            if (score := self.score(subset)) <= ratio:  # type: ignore[arg-type]
                return best
            best, ratio = subset, score


def _class_scatter(criterion: Criterion, data: Dataset) -> tuple[Scaled, Groups, np.ndarray, float]:
    """The scaled design, its items, a factor of Sb as (p, classes - 1), and the ridge."""
    codes = data.require_classes(criterion)
    design, columns = data.design()
    scaled = Scaled.of(design, codes, False, data.workers)
    items = scaled.varying(columns.of(data.items))
    # Sb has rank classes - 1: reflecting the priors' roots onto the first axis empties that row.
    roots, factor = np.sqrt(scaled.found.priors), scaled.between
    between = factor[1:] - roots[1:, None] / (1 + roots[0]) * factor[0]
    return scaled, items, between.T, scaled.ridge(items.members)


@dataclass(frozen=True)
class Fisher(Criterion):
    """tr(Sw^-1 Sb). It is monotone, ignores units and gains nothing from a redundant column."""

    task = "classes"

    def bind(self, data: Dataset) -> Evaluator:
        scaled, items, between, ridge = _class_scatter(self, data)
        factor = SubsetFactor(
            scaled.source, np.array([[1 / data.table.shape[0]]]), between[None], ridge
        )
        return Factored(factor, items, lambda log_dets, norms, ranks: norms[:, 0], between.shape[1])


@dataclass(frozen=True)
class LogDet(Criterion):
    """ln(det St / det Sw), or -ln of Wilks' lambda. It has the properties of :class:`Fisher`."""

    task = "classes"

    def bind(self, data: Dataset) -> Evaluator:
        scaled, items, between, ridge = _class_scatter(self, data)
        mix, no_sides = np.full((2, 1), 1 / data.table.shape[0]), np.zeros((2, len(between), 1))
        factor = SubsetFactor(scaled.source, mix, no_sides, ridge, first_gains=between)
        return Factored(
            factor,
            items,
            lambda log_dets, norms, ranks: log_dets[:, 0] - log_dets[:, 1],
            between.shape[1],
        )


@dataclass(frozen=True)
class R2(Criterion):
    """R^2 of least squares with an intercept. It has the properties of :class:`Fisher`.

    A numeric y is always a quantity here. For text labels it is the mean over class indicators.
    """

    def bind(self, data: Dataset) -> Evaluator:
        design, columns = data.design()
        scaled, n = Scaled.of(design, None, False, data.workers), data.table.shape[0]
        Y = _responses(data.target)
        Y = (Y - Y.mean(axis=0)) / (Y.std(axis=0) * n * np.sqrt(Y.shape[1]))
        factor = SubsetFactor(
            scaled.source, np.array([[1 / n]]), scaled.source.Z.transposed_times(Y)[None]
        )
        items = scaled.varying(columns.of(data.items))
        return Factored(factor, items, lambda log_dets, norms, ranks: np.minimum(norms[:, 0], 1))


def _responses(target: Any) -> np.ndarray:
    if not target.n_classes:
        return target.values[:, None]
    if target.classes.dtype.kind in "iuf":
        return target.classes[target.values, None].astype(np.float64)
    return (target.values[:, None] == np.arange(target.n_classes)).astype(np.float64)
