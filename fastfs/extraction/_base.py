"""What all extractors share, and the linear map z = A (x - mean)."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from fastfs._core.estimator import Estimator
from fastfs._core.table import Table, read_table
from fastfs._engines.filling import affine_rows
from fastfs._engines.projection import project


class Extractor(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """An estimator that makes new columns from numbers."""

    n_components_: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _read_components(self, Z: Any) -> np.ndarray:
        """Read the input of ``inverse_transform``."""
        self._require_fitted()
        table = read_table(Z).dense_if_frame()
        table.require_dense("inverse_transform")
        table.require_numbers()
        table.require_finite()
        if table.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {table.shape[1]} columns, but there are {self.n_components_} components."
            )
        return table.values.astype(table.float_dtype, copy=False)


class LinearExtractor(Extractor):
    _takes_sparse = _takes_chunks = True
    _mild = _stable = False  # as ``project`` takes them

    mean_: np.ndarray
    components_: np.ndarray

    def transform(self, X: Any) -> np.ndarray:
        """Project rows onto the components.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        """
        table = self._read(self._new_rows(X))
        return self._project(table, self._directions())

    def _directions(self) -> np.ndarray:
        return self.components_.T

    def _project(self, table: Table, directions: np.ndarray, dtype: Any = None) -> np.ndarray:
        return project(
            table, self.mean_, directions, self._workers, self._mild, 0.0, self._stable, dtype
        )

    def _map_back(self, Z: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return affine_rows(Z, rows, self.mean_, self._workers)
