"""The GTM's mixture, met with rows: the nodes' posteriors, and the sums that EM takes of them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fastfs._core.arrays import Totals
from fastfs._core.threads import spans
from fastfs._engines.centred import Centred
from fastfs._engines.points import squared_norms
from fastfs._kernels.exponential import odds_from_logs

_ALL = slice(None)


class Posteriors(NamedTuple):
    """For a block of rows. A row's odds over their sum are the nodes' responsibilities."""

    rows: Centred
    coordinates: np.ndarray  # with a 1 appended
    odds: np.ndarray
    sums: np.ndarray
    logs: np.ndarray  # of the densities, less the part that the row's length alone decides


class Sheet:
    """Gaussians of one variance, centred on the rows of ``basis @ weights``.

    The centres span no more dimensions than there are basis functions. Where that saves work, a
    row's coordinates are its products with the weights, and not its cells.
    """

    def __init__(self, basis: np.ndarray, weights: np.ndarray, variance: float) -> None:
        (n_nodes, m), p = basis.shape, weights.shape[1]
        self.basis, self.weights, self.variance = basis, weights, variance
        self.reduced = m * (p + n_nodes) < 0.7 * p * n_nodes
        # The same lengths, in fewer columns.
        centres = basis @ (np.linalg.qr(weights.T, "r").T if self.reduced else weights)
        self.squares = squared_norms(centres)
        self.directions = basis if self.reduced else centres

    def over_posteriors(self, Z: Centred, work: Callable[[Posteriors], Any], fold: Any) -> None:
        (n, p), (n_nodes, width) = Z.shape, self.directions.shape
        slopes = np.vstack([self.directions.T, -self.squares / 2]) / self.variance
        constant = -np.log(n_nodes) - p * np.log(2 * np.pi * self.variance) / 2

        def run(some: slice) -> Any:
            rows = replace(Z, X=Z.X[some])
            coordinates = np.ones((rows.shape[0], width + 1))
            coordinates[:, :-1] = (
                rows.times(self.weights.T) if self.reduced else rows.block(_ALL, _ALL)
            )
            odds, (top, sums) = coordinates @ slopes, np.empty((2, len(coordinates)))
            odds_from_logs(odds, top, sums)
            return work(Posteriors(rows, coordinates, odds, sums, top + np.log(sums) + constant))

        cost = n * (n_nodes * (2 + 0.04 * width) + p * (1 + 0.04 * width * self.reduced))
        blocks = spans(n, max((1 << 17) // n_nodes, 128))
        Z.workers.run(run, blocks, cost, fold=fold, blas=True)

    def log_densities(self, found: Posteriors) -> np.ndarray:
        cells = found.rows.block(_ALL, _ALL) if self.reduced else found.coordinates[:, :-1]
        return found.logs - squared_norms(cells) / (2 * self.variance)

    def expectations(self, Z: Centred) -> tuple[np.ndarray, np.ndarray, float]:
        """For responsibilities R: ``(R @ basis).T @ Z``, R's column sums, and the sum of logs."""
        totals = Totals()

        def add_up(found: Posteriors) -> tuple[Any, ...]:
            rows, coordinates, odds, sums, logs = found
            if self.reduced:
                return (
                    rows.transposed_times(odds @ self.basis / sums[:, None]).T,
                    1 / sums @ odds,
                    logs.sum(),
                )
            both = odds.T @ (coordinates / sums[:, None])
            return both[:, :-1], both[:, -1], logs.sum()

        self.over_posteriors(Z, add_up, totals.add)
        sums, masses, logs = totals
        return sums if self.reduced else self.basis.T @ sums, masses, logs
