"""Criteria that measure how far apart the class densities are.

Numeric columns are Gaussian in each class, and nominal ones have cell frequencies; a mixed subset
adds the two parts. With more than two classes, pairs are averaged with weights P_i P_j.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastfs._core.params import FRACTION, NONE, Rule
from fastfs._core.table import read_table
from fastfs._core.target import read_target
from fastfs._core.threads import Workers
from fastfs._engines.subset_factor import Groups
from fastfs._kernels.cell_distances import BEST_EXPONENT, DIVERGENCE, compare_classes
from fastfs.criteria._cells import Cells
from fastfs.criteria._chernoff import BestChernoff
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._gaussian import Gaussians
from fastfs.criteria._protocol import Criterion, Evaluator

_EXPONENT = NONE | Rule(lambda s: FRACTION.allows(s) and s < 1, "a number between 0 and 1")


class _Sum(Evaluator):
    def __init__(
        self, parts: list[Evaluator], finish: Callable[[np.ndarray], np.ndarray], monotone: bool
    ) -> None:
        self.parts, self.finish, self.monotone = parts, finish, monotone
        self.cost = sum(part.cost for part in parts)

    def score_many(self, subsets: Groups) -> np.ndarray:
        return self.finish(sum(part.score_many(subsets) for part in self.parts))  # type: ignore[arg-type]

    def score_additions(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        return self.finish(sum(part.score_additions(subset, candidates) for part in self.parts))  # type: ignore[arg-type]

    def score_removals(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        return self.finish(sum(part.score_removals(subset, candidates) for part in self.parts))  # type: ignore[arg-type]


def _pair_weights(codes: np.ndarray) -> np.ndarray:
    sizes = np.bincount(codes).astype(np.float64)
    first, second = np.triu_indices(len(sizes), 1)
    return sizes[first] * sizes[second] / (sizes[first] @ sizes[second])


def _between_classes(counts: np.ndarray, s: float) -> np.ndarray:
    """From counts of shape (subsets, classes, cells), a distance for each subset and pair."""
    n_subsets, n_classes, n_cells = counts.shape
    out = np.empty((n_subsets, n_classes * (n_classes - 1) // 2))
    compare_classes(counts, counts[0].sum(axis=1), s, np.empty((3, n_cells)), out)
    return out


class _Density(Criterion):
    task = "classes"

    @abstractmethod
    def _numeric(self, gaussians: Gaussians) -> Evaluator: ...

    @abstractmethod
    def _nominal(self, counts: np.ndarray, weights: np.ndarray) -> np.ndarray: ...

    def _average(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return values @ weights

    def bind(self, data: Dataset) -> Evaluator:
        weights = _pair_weights(data.require_classes(self))
        return self._bind_pairs(
            data, Gaussians(data), lambda values: self._average(values, weights)
        )

    def _bind_pairs(self, data: Dataset, gaussians: Gaussians, finish: Any) -> Evaluator:
        parts, nominal = [self._numeric(gaussians)], gaussians.nominal
        monotone, weights = parts[0].monotone, _pair_weights(data.classes)
        if nominal.any():
            cells = Cells(data, nominal, lambda counts: self._nominal(counts, weights))
            parts.append(cells)
            monotone &= cells.every_class_in_every_cell()  # smoothing can lower a score
        return _Sum(parts, finish, monotone)


class _Overlap(_Density):
    """The Chernoff distance at some s."""

    s: Any = 0.5

    def _numeric(self, gaussians: Gaussians) -> Evaluator:
        _EXPONENT.check("s", self.s)
        return BestChernoff(gaussians) if self.s is None else gaussians.chernoff(self.s)

    def _nominal(self, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _between_classes(counts, BEST_EXPONENT if self.s is None else float(self.s))

    def error_bound(self, X: Any, y: Any, discrete_features: Any = "auto") -> float:
        """An upper bound on the Bayes error, if the densities are as modelled.

        It is the sum over pairs of P_i^s P_j^(1 - s) exp(-distance), and at most the error of
        always guessing the largest class. With s left open, each pair takes its best on a grid.
        """
        table = read_table(X, discrete_features, 2)
        data = Dataset.by_column(table, read_target(y, table.shape[0], "classes"), Workers())
        gaussians, bounds = Gaussians(data), []
        priors = gaussians.scaled.found.priors
        for s in np.linspace(0.02, 0.98, 49) if self.s is None else [self.s]:
            distances = (
                Chernoff(s)._bind_pairs(data, gaussians, np.asarray).score(range(table.shape[1]))
            )
            bounds.append(
                priors[gaussians.first] ** s
                * priors[gaussians.second] ** (1 - s)
                * np.exp(-distances)
            )
        return float(min(np.min(bounds, axis=0).sum(), 1 - priors.max()))


@dataclass(frozen=True)
class Chernoff(_Overlap):
    """-ln of the integral of p_1^s p_2^(1 - s), from 0 for identical classes upward.

    Parameters
    ----------
    s : float, optional
        Between 0 and 1. By default, the value that gives the largest distance.
    """

    s: float | None = None


@dataclass(frozen=True)
class Bhattacharyya(_Overlap):
    """-ln of the integral of sqrt(p_1 p_2), from 0 upward: Chernoff at s = 1/2."""


@dataclass(frozen=True)
class JeffriesMatusita(_Overlap):
    """2 (1 - exp(-Bhattacharyya)), from 0 to 2, so that one easy pair cannot hide the others."""

    def _average(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return -2 * np.expm1(-values) @ weights


@dataclass(frozen=True)
class Divergence(_Density):
    """KL(p_1, p_2) + KL(p_2, p_1) in nats, from 0 upward."""

    def _numeric(self, gaussians: Gaussians) -> Evaluator:
        return gaussians.divergence()

    def _nominal(self, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.vecdot(_between_classes(counts, DIVERGENCE), weights)[:, None]

    def _average(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return values[:, 0]
