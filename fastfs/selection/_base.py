"""What all selectors share: the mask, ``transform`` and ``summary``."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from fastfs._core.chunks import is_lazy
from fastfs._core.estimator import Estimator
from fastfs._core.frames import is_frame
from fastfs._core.notices import warn
from fastfs._core.params import resolve_count
from fastfs._core.summary import Summary
from fastfs._core.table import Table, as_container, take_columns
from fastfs._engines.design import dense_column
from fastfs._engines.filling import spread_columns
from fastfs._engines.taking import take_selected

_DEFAULT_COUNT = 10


class Selector(SelectorMixin, Estimator):
    """An estimator that keeps some columns."""

    _needs_y = _takes_text = True
    _by_row = ()  # slicing a Dask collection is lazy as it is

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _get_support_mask(self) -> np.ndarray:
        self._require_fitted()
        return self.support_.copy()

    def _keep(self, table: Table, columns: np.ndarray) -> None:
        self.support_ = np.zeros(table.shape[1], dtype=bool)
        self.support_[columns] = True
        self._labels = table.names
        if table.names is not None and not table.is_lazy:
            _warn_of_row_counters(table, np.flatnonzero(self.support_ & ~table.text))

    def transform(self, X: Any) -> Any:
        """Return the selected columns of X, in its own container and with their dtypes.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        """
        X, columns = self._new_rows(X), self.support_.nonzero()[0]
        if not is_frame(X) and not is_lazy(X):
            return take_selected(X, columns, self._takes_missing, self._workers)
        kept = take_columns(X, columns)
        # scikit-learn expects arrays from a selector that was fitted on one.
        return np.asarray(kept) if self._labels is None and is_frame(X) else kept

    def inverse_transform(self, X: Any) -> Any:
        """Put the selected columns back in their places, with zeros for the others.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_selected)
        """
        self._require_fitted()
        X = as_container(X)
        columns = np.flatnonzero(self.support_)
        if X.shape[1] != len(columns):
            raise ValueError(f"X has {X.shape[1]} columns, but {len(columns)} were selected.")
        shape = X.shape[0], self.n_features_in_
        if sparse.issparse(X):
            X, starts = X.tocsc(copy=True), np.append(0, np.cumsum(self.support_))
            return type(X)((X.data, X.indices, X.indptr[starts]), shape)
        kept = np.asarray(X)
        if kept.dtype == object:  # a frame's columns may still share a numeric dtype
            kept = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_features=0)
        return spread_columns(kept, columns, shape[1], self._workers)

    def _summarise(self, order: np.ndarray, **per_column: np.ndarray) -> Summary:
        labels = self._labels or [f"x{j}" for j in range(self.n_features_in_)]
        fields = {**per_column, "selected": self.support_}
        return Summary(
            feature=[labels[j] for j in order],
            **{name: values[order].tolist() for name, values in fields.items()},
        )


class ScoringSelector(Selector):
    """A selector that scores every column and keeps the best."""

    n_features_to_select: Any

    def _count_wanted(self, n_columns: int) -> int | None:
        """How many columns to keep; None if the threshold alone decides."""
        if self.n_features_to_select is not None:
            return resolve_count("n_features_to_select", self.n_features_to_select, n_columns)
        return min(_DEFAULT_COUNT, n_columns) if getattr(self, "threshold", None) is None else None

    def _keep_best(
        self, table: Table, scores: np.ndarray, order: np.ndarray, count: int | None
    ) -> None:
        """Store the scores, and keep the first ``count`` of ``order`` that reach the threshold."""
        self.feature_importances_ = scores
        self.ranking_ = np.empty(len(scores), np.intp)
        self.ranking_[order] = np.arange(1, len(scores) + 1)
        threshold = getattr(self, "threshold", None)
        order = order[:count]
        if threshold is not None:
            order = order[scores[order] >= threshold]
            if not len(order):
                message = (
                    f"No column reaches threshold={threshold}; the best has {scores.max():.3g}."
                )
                warn(message, UserWarning, stacklevel=3)
        self._keep(table, order)

    def summary(self) -> Summary:
        """Return each column's name, score and rank, best first.

        The result prints as a table, and ``pandas.DataFrame`` or ``polars.DataFrame`` takes it.
        """
        check_is_fitted(self)
        order = np.argsort(self.ranking_)
        return self._summarise(order, score=self.feature_importances_, rank=self.ranking_)


def _warn_of_row_counters(table: Table, columns: np.ndarray) -> None:
    if table.shape[0] < 3:
        return
    X = table.values
    head = (X[:2].toarray() if table.is_sparse else X[:2])[:, columns].astype(np.float64)
    counters = [
        j for j in columns[head[1] - head[0] == 1] if (np.diff(dense_column(X, j)) == 1).all()
    ]
    if counters:
        warn(
            f"Selected {table.describe(counters)}, which counts the rows. It can predict y only "
            "because the rows are sorted; drop it unless their order means something.",
            UserWarning,
            stacklevel=5,
        )
