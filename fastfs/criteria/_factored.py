"""Evaluators that stand on the subset factor."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from fastfs._core.table import Table
from fastfs._core.threads import Workers, threads_to_factorise
from fastfs._engines.covariances import Covariances, whole_is_cheap
from fastfs._engines.moments import Moments, table_moments
from fastfs._engines.subset_factor import Groups, SubsetFactor, Terms
from fastfs.criteria._protocol import Evaluator

_RIDGE = 1e-6
_PLAINLY_INDEPENDENT = 3e-4  # of a column's spread; rounding leaves far less of a combination
_LIKELY = 32
_MOST_RANKED = 1000  # columns; the rank of more would cost far more than a search


@dataclass
class Scaled:
    """A design's class statistics, with every column scaled to unit total variance."""

    found: Moments
    scale: np.ndarray  # 0 for a constant column
    between: np.ndarray  # a factor of the scaled Sb, with a row for each class
    source: Covariances

    @classmethod
    def of(cls, table: Table, codes: Any, per_class: bool, workers: Workers) -> Scaled:
        kind = (
            ("per_class" if per_class else "pooled") if whole_is_cheap(table.values) else "diagonal"
        )
        found = table_moments(table, kind, workers, codes)
        between = found.between_factor
        total = found.variances + (between**2).sum(axis=0)
        scale = np.divide(1, np.sqrt(total), out=np.zeros(len(total)), where=total > 0)
        source = Covariances(table.values, codes, found, scale, per_class, workers)
        return cls(found, scale, between * scale, source)

    def varying(self, groups: Groups) -> Groups:
        """The groups without their constant columns, which add nothing to any score."""
        varies = self.scale > 0
        return (
            groups if varies.all() else Groups.of_sizes(np.flatnonzero(varies), varies).of(groups)
        )

    def rank_exceeds(self, limit: float, columns: np.ndarray) -> bool:
        """Whether these columns, copies and combinations aside, are more than ``limit``."""
        if len(columns) <= limit or len(columns) > min(2 * limit + 16, _MOST_RANKED):
            return len(columns) > limit
        with threads_to_factorise(len(columns)):
            # Most often the first ones are independent, which is far quicker to show.
            first = self._total(columns[: int(limit) + 1])
            factor, failed = linalg.lapack.dpotrf(first.T, lower=True, overwrite_a=True)
            if not failed and factor.diagonal().min() > _PLAINLY_INDEPENDENT:
                return True
            return bool(linalg.lapack.dpstrf(self._total(columns), tol=1e-11)[2] > limit)

    def _total(self, columns: np.ndarray) -> np.ndarray:
        between = self.between[:, columns]
        total = functools.reduce(np.add, self.source.block(columns))
        total /= self.found.total
        total += between.T @ between
        return total

    def ridge(self, columns: np.ndarray) -> float:
        """What to add to every variance, once for all subsets, if the rows are too few for Sw."""
        dof = self.found.total - len(self.found.weights)
        return _RIDGE if self.rank_exceeds(dof, columns) else 0.0


class Factored(Evaluator):
    """Scores that are a function of the factor's log determinants, norms and rank."""

    monotone = True

    def __init__(
        self,
        factor: SubsetFactor,
        items: Groups,
        combine: Callable[..., np.ndarray],
        n_outputs: int = 1,
    ) -> None:
        self.factor, self.items, self.combine = factor, items, combine
        self.widths, self.n_outputs = items.sizes, n_outputs
        self.cost = 300.0 * len(factor.mix) if factor.source.whole is not None else 1e5

    def _finish(self, terms: Terms) -> np.ndarray:
        return np.maximum(self.combine(*terms), 0)

    def score_many(self, subsets: Groups) -> np.ndarray:
        return self._finish(self.factor.subsets(self.items.of(subsets)))

    def score_additions(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        scores = self._finish(
            self.factor.additions(self.items.take(subset).members, self.items.take(candidates))
        )
        if self.factor.source.whole is None and len(candidates) > _LIKELY:
            merit = -scores.reshape(len(candidates), -1).sum(axis=1)
            best = np.argpartition(merit, _LIKELY)[:_LIKELY]
            self.factor.source.likely = self.items.take(
                candidates[best[np.argsort(merit[best])]]
            ).members
        return scores

    def score_removals(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        return self._finish(
            self.factor.removals(self.items.take(subset).members, self.items.take(candidates))
        )
