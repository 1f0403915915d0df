"""What a search may ask of a criterion."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastfs._engines.subset_factor import Groups
lazy from fastfs.criteria._dataset import Dataset


class Criterion(ABC):
    """A way to score subsets, with its options. Larger is better."""

    takes_missing = False
    task = "auto"  # how it reads y unless told otherwise

    @abstractmethod
    def bind(self, data: Dataset) -> Evaluator:
        """Prepare to score subsets of this data set's items: its columns or groups of them."""


class Evaluator(ABC):
    """A criterion bound to data. Only ``score_many`` is required; the rest allow updates.

    Attributes
    ----------
    monotone : bool
        No item can lower the score, for these data and settings.
    cost : float
        Rough nanoseconds for one subset.
    widths : ndarray or None
        The columns of each item, if every one of them raises the score by chance.
    n_outputs : int
        The degrees of freedom of one such column's gain.
    """

    monotone = False
    cost = 1e3
    widths: Any = None
    n_outputs = 1

    @abstractmethod
    def score_many(self, subsets: Groups) -> np.ndarray:
        """The score of each subset."""

    def score(self, subset: Sequence[int]) -> Any:
        return self.score_many(Groups.of_sizes(subset, [len(subset)]))[0]

    def score_additions(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        """The score of the subset with each candidate added."""
        grown = np.column_stack(
            [np.tile(np.asarray(subset, np.intp), (len(candidates), 1)), candidates]
        )
        return self.score_many(rows_as_subsets(np.sort(grown, axis=1)))

    def score_removals(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        """The score of the subset with each candidate, one of its own, left out."""
        members = np.broadcast_to(np.asarray(subset, np.intp), (len(candidates), len(subset)))
        return self.score_many(
            rows_as_subsets(members[members != candidates[:, None]].reshape(len(candidates), -1))
        )

    def optimum(self, size: int, forced: Sequence[int], free: np.ndarray) -> np.ndarray | None:
        """The best subset of a size, if it can be had without a search."""
        return None


def rows_as_subsets(rows: np.ndarray) -> Groups:
    return Groups(rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1])
