"""An elastic net with more columns in use than rows, solved for its fitted values.

With A the weighted columns, the weights are w(u) = soft(c - A'u, l1) / l2 at the u that minimises
|u|^2 / 2 + sum(l2 w(u)^2) / 2. That is piecewise quadratic, with an n x n Hessian, so Newton's
steps end once the signs hold, however alike the columns are.
"""

import numpy as np
from scipy import linalg

from fastfs._engines.products import cross_products
from fastfs._engines.working_set import DenseColumns

_MOST_STEPS, _MOST_CUTS = 40, 20


class DualNewton:
    def __init__(
        self,
        columns: DenseColumns,
        weights: np.ndarray,
        c: np.ndarray,
        positive: np.ndarray,
        penalties: np.ndarray,
    ) -> None:
        self.columns, self.roots, self.c, self.penalties = columns, np.sqrt(weights), c, penalties
        self.two_sided, self.used = positive == 0, np.zeros(len(c), bool)
        self.products = np.zeros((len(weights), len(weights)))  # of the rows, on the columns used

    def _weights_at(self, pulls: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> np.ndarray:
        return (np.maximum(pulls - l1, 0) + self.two_sided * np.minimum(pulls + l1, 0)) / l2

    def _use(self, used: np.ndarray) -> None:
        for change, some in (np.add, used & ~self.used), (np.subtract, self.used & ~used):
            if some.any():
                cells = self.columns.cells[some] * self.roots
                cells /= np.sqrt(self.penalties[1, some, None])
                change(self.products, cross_products(cells, self.columns.workers), self.products)
        self.used = used

    def solve(self, alpha: float, start: np.ndarray) -> np.ndarray:
        """The weights, with no certificate; or ``start``, if the steps do not end."""
        cells, roots, (l1, l2) = self.columns.cells, self.roots, alpha * self.penalties
        u = roots * (start @ cells)
        pulls = self.c - cells @ (roots * u)
        w = self._weights_at(pulls, l1, l2)
        for _ in range(_MOST_STEPS):
            self._use(w != 0)
            hessian, signs = self.products / alpha, np.sign(w)
            hessian.flat[:: len(u) + 1] += 1
            _, step, failed = linalg.lapack.dposv(
                hessian.T, roots * (w @ cells) - u, lower=True, overwrite_a=True
            )
            if failed:
                break
            along, share = cells @ (roots * step), 1.0
            if (np.sign(w := self._weights_at(pulls - along, l1, l2)) == signs).all():
                return w
            for _ in range(_MOST_CUTS):  # back to where the objective still falls
                if (slope := (u + share * step) @ step - along @ w) <= 0:
                    break
                curvature = step @ step + (along * (w != 0)) @ (along / l2)
                share = min(max(share - slope / curvature, share / 10), 0.97 * share)
                w = self._weights_at(pulls - share * along, l1, l2)
            u, pulls = u + share * step, pulls - share * along
        return start
