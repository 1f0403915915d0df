"""The moments of every fold's rows, with y as a last column, from one pass over the table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastfs._core.folds import Folds
from fastfs._core.table import Table
from fastfs._core.threads import Workers
from fastfs._engines.moments import Moments, table_moments

_MOST_FOLDS, _MOST_COLUMNS = 20, 2000
_LEAST_KEPT = 1e-8  # of a sum's terms, which leaves it half its digits


@dataclass(frozen=True)
class FoldMoments:
    """Each fold's test rows are a part, and so are any that no fold tests."""

    parts: Moments
    codes: np.ndarray

    @classmethod
    def of(
        cls, table: Table, y: np.ndarray, weights: Any, folds: Folds, workers: Workers
    ) -> FoldMoments | None:
        """None if the matrices would outweigh X, or a fold trains on a piece of some part."""
        (n, p), k = table.shape, len(folds)
        if k > _MOST_FOLDS or p > _MOST_COLUMNS or k * p * p > table.values.size:
            return None
        codes = np.zeros(n, np.intp)
        for code, (_, test) in enumerate(folds, 1):
            codes[test] = code
        for code, (train, test) in enumerate(folds, 1):
            taken = np.bincount(codes[train], minlength=k + 1) > 0
            for rows, wanted in (train, taken[codes]), (test, codes == code):
                if not np.array_equal(np.bincount(rows, minlength=n), wanted):
                    return None
        codes -= codes.min()
        return cls(table_moments(table, "per_class", workers, codes, weights, extra=y), codes)

    def over(self, rows: np.ndarray | None) -> Moments:
        """The moments of a fold's training or test rows, or of all."""
        taken = np.bincount(self.codes if rows is None else self.codes[rows]).nonzero()[0]
        parts = self.parts
        some = Moments("pooled", parts.weights[taken], parts.means[taken], np.empty(0))
        squares = some.between * some.total
        for code in taken:
            squares += parts.squares[code]
        return Moments("pooled", np.array([some.total]), some.mean[None], squares)

    def errors(
        self, test: np.ndarray, used: np.ndarray, W: np.ndarray, intercepts: np.ndarray
    ) -> np.ndarray | None:
        """The mean squared error on a fold's test rows. W has a model in each column.

        None for a fit so close that the products keep too few digits of its error.
        """
        parts, code, kept = self.parts, self.codes[test[0]], np.append(used, -1)
        V = np.vstack([W, np.full(W.shape[1], -1.0)])
        products = parts.squares[code, kept][:, kept] / parts.weights[code]
        errors = (products @ V * V).sum(axis=0) + (parts.means[code, kept] @ V + intercepts) ** 2
        terms = np.sqrt(abs(products.diagonal())) @ abs(V)
        return errors if (errors >= _LEAST_KEPT * terms**2).all() else None
