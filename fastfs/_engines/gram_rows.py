"""The squared loss on a tall table of which few columns enter: only their Gram rows are made."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastfs._core.arrays import Totals, pad_columns, read_only
from fastfs._core.table import Table
from fastfs._core.threads import Workers, shared_spans
from fastfs._engines.centred import Centred
from fastfs._engines.moments import table_moments
from fastfs._engines.products import Panels
from fastfs._engines.squared import Squared
from fastfs._engines.working_set import MOST_GRAM
from fastfs._kernels.moments import Running, Source, add_leading_products
from fastfs._kernels.products import DEPTH, GROUP
from fastfs._kernels.simd import WIDTH

PASS = 24  # reading X costs as much as making this many rows of the matrix
WHOLE = 0.55  # by its symmetry, the whole matrix costs as much as this share of its rows
_TASK_CELLS = 1 << 21


class Forecast(NamedTuple):
    """What a first look at the table says."""

    columns: np.ndarray  # those likely to enter; a wrong guess costs only time
    centre: np.ndarray  # near the means, and exactly a constant column's value
    variances: np.ndarray | None = None  # if it saw all the rows


class SquaredByRows(Squared):
    """A column's row gives every gradient exactly, so a check costs no pass over X."""

    def __init__(
        self,
        table: Table,
        y: np.ndarray,
        weights: Any,
        fit_intercept: bool,
        workers: Workers,
        forecast: Forecast,
    ) -> None:
        self.forecast, self.spent = forecast, 0
        super().__init__(table, y, weights, fit_intercept, workers, whole=False)

    @cached_property
    def variances(self) -> np.ndarray:  # type: ignore[override]
        """They take a pass, and a path does without them."""
        if self.forecast.variances is not None:
            return self.forecast.variances
        found = table_moments(self.table, "diagonal", self.workers, None, self.given_weights)
        return self.mean_squares(found.means[0], found.within)

    @cached_property
    def Z(self) -> Centred:  # type: ignore[override]
        return Centred(self.X, self.means[None], self.workers)

    def variances_at(self, coordinates: np.ndarray) -> np.ndarray:
        rows: Any = self._gram_rows(coordinates)
        return rows[np.arange(len(coordinates)), coordinates]

    def _survey(self) -> None:
        p = self.X.shape[1]
        if len(self.forecast.columns) == p:
            self.describe(*self._take_whole_matrix())
            return
        self.flat = self.at_hand = np.empty(0, np.intp)
        self.made, self.places = np.empty((0, p)), np.full(p, -1)
        self._make_rows(self.forecast.columns)

    def _gram_rows(self, coordinates: np.ndarray) -> np.ndarray | None:
        if not self.whole and len(new := coordinates[self.places[coordinates] < 0]):
            # While y's own columns are missing, as they may be at first, all the others pull too.
            outlook, p = self.outlook * (self.spent > 0), len(self.places)
            self.spent += PASS + len(new)
            if max(self.spent / p, outlook) > WHOLE and p <= MOST_GRAM:
                self._switch_to_whole()
            else:
                self._make_rows(new)
        if self.whole:
            return super()._gram_rows(coordinates)
        return self.made[self.places[coordinates]]

    def _take_whole_matrix(self) -> tuple[np.ndarray, np.ndarray]:
        self.at_hand = None
        return super()._take_whole_matrix()

    def _make_rows(self, columns: np.ndarray) -> None:
        """One pass. The first also gives the means and ``c``."""
        p, centre = len(self.places), np.append(self.forecast.centre, 0)
        leading = columns if len(self.made) else np.append(columns, p)
        offsets, products = _products_about(
            centre, self.X, self.y, self.weights, leading, self.workers
        )
        if not np.isfinite(products).all():
            self.describe(*self._take_whole_matrix())  # which names the cause
            return
        offsets *= self.fit_intercept
        products -= np.outer(offsets[leading], offsets)
        if len(leading) > len(columns):
            self.means, self.c = (centre + offsets)[:p], products[-1, :p]
        self.places[columns] = len(self.made) + np.arange(len(columns))
        self.made = np.vstack([self.made, products[: len(columns), :p]])
        self.at_hand = np.flatnonzero(self.places >= 0)


def _products_about(
    centre: np.ndarray, X: Any, y: np.ndarray, weights: Any, columns: Any, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """Of [X, y] less the centre: the weighted sums, and the products of some columns with all."""
    p, k, layout = len(centre), len(columns), Panels(len(centre))
    order, swaps = np.arange(p), np.empty(k, np.intp)
    for j, column in enumerate(columns):  # they go first, where the triangle has whole columns
        swaps[j] = other = (order == column).argmax()
        order[j], order[other] = column, order[j]
    source = Source(read_only(X), 0, np.zeros(len(X), np.intp), weights, np.sqrt(weights), y)
    shifts, n_groups = pad_columns(centre[None], WIDTH), -(-k // (GROUP * WIDTH))

    def one_part(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        running = Running(np.zeros(1), shifts, np.zeros_like(shifts), shifts[:0])
        panels, lower = layout.blank_chunks(DEPTH)[0], layout.blank_groups(n_groups)
        lines, places = np.empty(panels.nbytes // 60, np.intp), np.arange(rows.start, rows.stop)
        add_leading_products(source, places, running, panels, lines, swaps, lower)
        return running.sums[0, :p], lower

    totals = Totals()
    tasks = shared_spans(len(X), max(_TASK_CELLS // p, 8 * DEPTH))
    workers.run(one_part, tasks, X.size * (PASS + k) / 25, fold=totals.add)
    sums, lower = totals
    leading = lower.transpose(0, 2, 1).reshape(-1, lower.shape[1])[:k, :p]
    leading[:, :k] = np.triu(leading[:, :k]) + np.triu(leading[:, :k], 1).T
    return sums, leading.take(order.argsort(), axis=1)
