"""Criteria of the class counts in the cells that nominal columns make."""

from collections.abc import Callable, Sequence

import numpy as np

from fastfs._core.arrays import compact
from fastfs._core.threads import spans
from fastfs._engines.subset_factor import Groups
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._protocol import Evaluator


class Cells(Evaluator):
    """``measure`` maps counts of shape (subsets, classes, cells) to a score for each subset."""

    def __init__(
        self, data: Dataset, nominal: np.ndarray, measure: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.classes, self.n_classes, self.measure = data.classes, data.classes.max() + 1, measure
        self.items = Groups.of_sizes(np.arange(nominal.sum()), nominal).of(data.items)
        self.codes = data.many_codes(np.flatnonzero(nominal))
        self.n_levels, self.workers = self.codes.max(axis=1) + 1, data.workers
        self.cost = 5e4 + 50 * len(self.classes)

    def _cells(self, columns: np.ndarray) -> np.ndarray:
        cells, n_cells = np.zeros(len(self.classes), np.intp), 1
        for j in columns:
            cells = cells * self.n_levels[j] + self.codes[j]
            n_cells = n_cells * int(self.n_levels[j])
            if n_cells > len(cells):
                cells = compact(cells)
                n_cells = int(cells.max()) + 1
        return compact(cells)

    def every_class_in_every_cell(self) -> bool:
        cells, count = self._cells(np.arange(0)), 0
        while (
            len(np.unique(cells * self.n_classes + self.classes))
            == (cells.max() + 1) * self.n_classes
        ):
            if count == len(self.codes):
                return True
            count = min(4 * count + 4, len(self.codes))  # more columns never fill an empty cell
            cells = self._cells(np.arange(count))
        return False

    def _measure(self, cells: np.ndarray) -> np.ndarray:
        """Score each row of cell numbers."""
        shape = len(cells), self.n_classes, cells.max() + 1
        places = (np.arange(len(cells))[:, None] * self.n_classes + self.classes) * shape[2] + cells
        return self.measure(np.bincount(places.ravel(), minlength=np.prod(shape)).reshape(shape))

    def score_many(self, subsets: Groups) -> np.ndarray:
        columns = self.items.of(subsets)
        return np.concatenate(
            [self._measure(self._cells(columns[s])[None]) for s in range(len(columns))]
        )

    def score_additions(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        added = self.items.take(candidates)
        if not added.at_most_single:
            return super().score_additions(subset, candidates)
        cells = self._cells(self.items.take(subset).members)
        unchanged = self._measure(cells[None])
        scores, places = np.repeat(unchanged, len(candidates), axis=0), np.flatnonzero(added.sizes)
        n_cells, n_pairs = (cells.max() + 1) * self.n_levels.max(), self.n_classes**2 / 2

        def score(some: slice) -> None:
            columns = added.members[some]
            scores[places[some]] = self._measure(
                cells * self.n_levels[columns].max() + self.codes[columns]
            )

        self.workers.run(
            score,
            spans(len(places), (1 << 17) // max(n_cells * self.n_classes, len(cells), 8 * n_pairs)),
            len(places) * (4 * len(cells) + n_pairs * (50 + 5 * n_cells)),
        )
        return scores
