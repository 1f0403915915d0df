"""Criteria that measure how much a subset lowers the uncertainty about the class."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from fastfs._core.params import integer
from fastfs._core.table import Table
from fastfs._engines.columns import profile_columns
from fastfs._engines.neighbours import Index
from fastfs._engines.pair_space import range_space
from fastfs._engines.pair_tiles import nearest_by_group
from fastfs._engines.subset_factor import Groups
from fastfs.criteria._cells import Cells
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._protocol import Criterion, Evaluator

_TREE_ROWS = 2000  # times 1.8 for each column: with more, a KD-tree beats all the pairs


@dataclass(frozen=True)
class _Entropy(Criterion):
    n_neighbors: int = 10
    takes_missing = True

    @staticmethod
    @abstractmethod
    def term(shares: np.ndarray) -> np.ndarray:
        """One class's part of the entropy."""

    def bind(self, data: Dataset) -> Evaluator:
        integer(2).check("n_neighbors", self.n_neighbors)
        return _Uncertainty(data, self)


class Shannon(_Entropy):
    """H(y) minus the mean of -sum P(c | x) log2 P(c | x): the information about y, in bits.

    Nominal columns give the posteriors by cell counts, and then it is monotone. A subset with a
    numeric column takes them from each row's neighbours on range-scaled columns, in at most O(n^2),
    corrected so that noise gives about 0. Missing values are a level of their own.

    Parameters
    ----------
    n_neighbors : int, default=10
    """

    @staticmethod
    def term(shares: np.ndarray) -> np.ndarray:
        return special.entr(shares) / np.log(2)


class Quadratic(_Entropy):
    """As :class:`Shannon`, with the entropy 2 (1 - sum P(c | x)^2).

    Parameters
    ----------
    n_neighbors : int, default=10
    """

    @staticmethod
    def term(shares: np.ndarray) -> np.ndarray:
        return 2 * shares * (1 - shares)


class _Uncertainty(Evaluator):
    def __init__(self, data: Dataset, criterion: _Entropy) -> None:
        self.data, self.term, n = data, criterion.term, data.table.shape[0]
        self.nominal, sizes = data.profile.nominal, np.bincount(data.classes)
        self.prior_entropy = self.term(sizes / n).sum()
        self.cells = Cells(data, self.nominal, self._from_counts) if self.nominal.any() else None
        self.numeric = data.only(~self.nominal)
        self.monotone = not len(self.numeric.members)
        self.cost = (
            self.cells.cost if self.cells and self.monotone else 3e5 + 2000 * n + 0.2 * n * n
        )

        # The entropy of k neighbours drawn at random is the estimate's level on pure noise.
        self.k = k = min(int(criterion.n_neighbors), max(int(sizes.max()) - 1, 2), n - 1)
        drawn = np.arange(k + 1)
        others = (sizes - sizes / n)[:, None] / (n - 1)
        chances = special.comb(k, drawn) * others**drawn * (1 - others) ** (k - drawn)
        self.noise_entropy = max((chances * self.term(drawn / k)).sum(), 1e-300)
        self.jitter = np.random.default_rng(0).uniform(-0.25, 0.25, n)
        self._prepared = cache(self._prepare) if n * len(self.nominal) < 1 << 24 else self._prepare

    def _from_counts(self, counts: np.ndarray) -> np.ndarray:
        sizes = counts.sum(axis=1)
        left = (self.term(counts / np.maximum(sizes, 1)[:, None]).sum(axis=1) * sizes).sum(axis=1)
        return np.maximum(self.prior_entropy - left / sizes.sum(axis=1), 0)

    def _prepare(self, j: int) -> np.ndarray:
        """A column with its ties spread out, or the order of the rows would pick the neighbours."""
        column = self.data.column(j).astype(np.float64)
        if self.nominal[j]:
            return self.data.codes(j).astype(np.float64)
        missing = np.isnan(column)
        if missing.any() and not missing.all():
            # Gaps get a place of their own. Left out of distances, they would be near every row.
            high = np.nanmax(column)
            column[missing] = high + ((high - np.nanmin(column)) / 2 or 1)
        gaps = np.diff(np.sort(np.nan_to_num(column, copy=False)))
        return (
            column + self.jitter * gaps[gaps > 0].min() if gaps.any() and not gaps.all() else column
        )

    def _neighbours(self, space: Any) -> Iterator[np.ndarray]:
        """Each row's nearest others, for a batch of rows at a time."""
        (n, p), workers = space.values.shape, self.data.workers
        if p and not space.codes and n > _TREE_ROWS * 1.8 ** min(p, 60):
            scaled = space.values * space.scale - space.low * space.scale
            yield Index(scaled, workers, measure=False).among_themselves(self.k)[0]
            return
        for targets, rows, _ in nearest_by_group(space, np.zeros(n, np.intp), self.k, workers):
            yield rows[0, : len(targets), : self.k]

    def _from_neighbours(self, columns: np.ndarray) -> float:
        distinct = {self._prepared(j).tobytes(): j for j in columns}.values()  # a copy adds nothing
        nominal = self.nominal[list(distinct)]
        workers = self.data.workers
        classes = self.data.classes
        table = Table(
            np.column_stack([self._prepared(j) for j in distinct]),
            None,
            nominal,
            nominal,
            nominal,
            False,
        )
        space = range_space(profile_columns(table, workers), workers, squared=True)
        entropy, n_classes = 0.0, classes.max() + 1
        for rows in self._neighbours(space):
            places = np.arange(len(rows))[:, None] * n_classes + classes[rows]
            entropy += np.bincount(np.bincount(places.ravel()), minlength=self.k + 1) @ self.term(
                np.arange(self.k + 1) / self.k
            )
        return self.prior_entropy * max(1 - entropy / len(classes) / self.noise_entropy, 0)

    def score_many(self, subsets: Groups) -> np.ndarray:
        columns, scores = self.data.items.of(subsets), np.zeros(len(subsets))
        by_neighbours = self.numeric.of(subsets).sizes > 0
        if self.cells and not by_neighbours.all():
            scores[~by_neighbours] = self.cells.score_many(
                subsets.take(np.flatnonzero(~by_neighbours))
            )
        chosen: Any = [columns[s] for s in np.flatnonzero(by_neighbours)]
        scores[by_neighbours] = self.data.workers.map(
            self._from_neighbours, chosen, self.cost * len(chosen)
        )
        return scores

    def score_additions(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        if self.cells and self.monotone:
            return self.cells.score_additions(subset, candidates)
        return super().score_additions(subset, candidates)
