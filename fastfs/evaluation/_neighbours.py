"""The estimators that judge a reduction by default: k nearest neighbours, on our own index."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from fastfs._core.table import read_table
from fastfs._core.threads import Workers
from fastfs._engines.neighbours import Index
from fastfs._engines.points import as_floats


def _numbers(X: Any) -> Any:
    table = read_table(X)
    table.require_numbers()
    table.require_finite()
    return as_floats(table.values)


class _Nearest(BaseEstimator):
    def __init__(self, n_neighbors: int, n_jobs: int | None) -> None:
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: np.ndarray) -> Self:
        self.index_, self.y_ = Index(_numbers(X), Workers(self.n_jobs), measure=False), y
        return self

    def _neighbours_y(self, X: Any) -> np.ndarray:
        return self.y_[self.index_.query(_numbers(X), self.n_neighbors)[0]]


class NearestMean(RegressorMixin, _Nearest):
    def predict(self, X: Any) -> np.ndarray:
        return self._neighbours_y(X).mean(axis=1, dtype=float)


class NearestVote(ClassifierMixin, _Nearest):
    def fit(self, X: Any, y: np.ndarray) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        return super().fit(X, codes)

    def predict_proba(self, X: Any) -> np.ndarray:
        codes, width = self._neighbours_y(X), len(self.classes_)
        cells = codes + width * np.arange(len(codes))[:, None]
        votes = np.bincount(cells.ravel(), minlength=len(codes) * width)
        return votes.reshape(-1, width) / self.n_neighbors

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
