"""A cheap guess at a loss's Hessian on dense columns: a few shared factors, and the rest apart."""

import numpy as np

_LEAST_OWN = 1e-4  # the share of a column's variance that is always its own
_WEAKEST = 1e-10  # of a factor's variance, beside the strongest


class Sketch:
    """Column j is ``factors @ loadings[j]``, plus an uncorrelated part of variance ``own[j]``."""

    def __init__(
        self, cells: np.ndarray, weights: np.ndarray, variances: np.ndarray, rank: int
    ) -> None:
        self.weights, self.factors = weights, np.empty((0, len(weights)))
        self.loadings = np.empty((len(cells), 0))
        if rank:
            # A power step on the correlations, from some columns that include the intercept's.
            some = np.linspace(0, len(cells) - 1, rank).astype(int)
            self._take_factors(cells, cells[some])
            self._take_factors(cells, (self.loadings / variances[:, None]).T @ cells)
        explained = np.einsum("jr,jr->j", self.loadings, self.loadings)
        self.own = np.maximum(variances - explained, _LEAST_OWN * variances)

    def _take_factors(self, cells: np.ndarray, rows: np.ndarray) -> None:
        """Make them orthonormal under the weights, and regress the columns on them."""
        products = (rows * self.weights) @ rows.T
        lengths = np.sqrt(products.diagonal()) + 1e-300
        values, vectors = np.linalg.eigh(products / lengths / lengths[:, None])
        kept = values > _WEAKEST * values[-1]
        self.factors = (vectors[:, kept] / np.sqrt(values[kept]) / lengths[:, None]).T @ rows
        self.loadings = cells @ (self.factors * self.weights).T

    def inverses(self, spread: np.ndarray) -> np.ndarray:
        """For each class's second derivatives, the inverse of the Hessian on the factors."""
        F = self.factors
        hessians = np.stack([(F * h) @ F.T for h in spread])
        hessians += np.multiply.outer(_LEAST_OWN * spread.sum(axis=1), np.eye(len(F)))
        return np.linalg.inv(hessians)
