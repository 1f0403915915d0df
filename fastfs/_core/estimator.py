"""The base of every estimator."""

import copy
import functools
import inspect
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from fastfs._core.chunks import is_lazy, map_rows
from fastfs._core.names import check_names, feature_names
from fastfs._core.params import Rule, check_params
from fastfs._core.table import Table, as_container, read_table
from fastfs._core.threads import Workers


def _keep_dask_lazy(name: str, method: Any) -> Any:
    @functools.wraps(method)
    def wrapper(self: Any, X: Any) -> Any:
        if not is_lazy(X):
            return method(self, X)
        return map_rows(
            as_container(X), getattr(copy.copy(self), name)
        )  # a later refit leaves it be

    wrapper.keeps_dask_lazy = True  # type: ignore[attr-defined]
    return wrapper


class Estimator(BaseEstimator):
    """Checks parameters, reads X and remembers its columns."""

    _rules: ClassVar[dict[str, Rule]] = {}
    _shared_doc: ClassVar[str] = ""  # what "$shared" stands for in a family's docstrings
    _takes_sparse: ClassVar[bool] = False
    _takes_missing: ClassVar[bool] = False
    _takes_chunks: ClassVar[bool] = False  # fits a Dask collection where it lies
    _nests: ClassVar[bool] = False  # a smaller size gives the leading part of a larger one
    _takes_text: ClassVar[bool] = False
    _needs_y: ClassVar[bool] = False

    # Methods that treat each row alone, and so can run chunk by chunk.
    _by_row: ClassVar[tuple[str, ...]] = (
        "transform",
        "inverse_transform",
        "predict",
        "predict_proba",
        "decision_function",
        "score_samples",
    )

    n_features_in_: int
    feature_names_in_: np.ndarray

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__doc__:
            shared = inspect.cleandoc(cls._shared_doc)
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("$shared", shared)
        for name in cls._by_row:
            if hasattr(cls, name) and not hasattr(getattr(cls, name), "keeps_dask_lazy"):
                setattr(cls, name, _keep_dask_lazy(name, getattr(cls, name)))

    @classmethod
    @functools.cache
    def _get_param_names(cls) -> tuple[str, ...]:
        """Every clone asks several times, which would cost more than a small fit."""
        return tuple(super()._get_param_names())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        tags.input_tags.allow_nan = self._takes_missing
        tags.target_tags.required = self._needs_y
        return tags

    @property
    def _workers(self) -> Workers:
        return Workers(getattr(self, "n_jobs", None), bool(getattr(self, "verbose", False)))

    def _start_fit(self, X: Any, min_rows: int = 2, reset: bool = True) -> Table:
        check_params(vars(self), self._rules)
        X = as_container(X)
        table = self._read(X, min_rows)
        self._match_columns(X, reset)
        return table

    def _read(self, X: Any, min_rows: int = 1) -> Table:
        table = read_table(
            X, getattr(self, "discrete_features", "auto"), min_rows, self._takes_chunks
        )
        if not self._takes_sparse or getattr(self, "_precomputed", False):
            table = table.dense_if_frame()
        if not self._takes_sparse:
            table.require_dense(type(self).__name__)
        if not self._takes_text:
            table.require_numbers()
        return table

    def _new_rows(self, X: Any) -> Any:
        """Return X in its own container, once its columns are known to match the fit's."""
        self._require_fitted()
        X = as_container(X)
        self._match_columns(X, reset=False)
        return X

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check would first build the tags
            check_is_fitted(self)

    def __sklearn_is_fitted__(self) -> bool:
        # A fit that fails after reading X leaves only these two behind.
        early = ("n_features_in_", "feature_names_in_")
        for name in reversed(vars(self)):  # noqa: SIM110 (a generator takes three times as long)
            if name.endswith("_") and name not in early:
                return True
        return False

    def _match_columns(self, X: Any, reset: bool) -> None:
        names, p, owner = feature_names(X), X.shape[1], type(self).__name__
        if reset:
            self.n_features_in_ = p
            self.__dict__.pop("feature_names_in_", None)
            if names is not None:
                self.feature_names_in_ = names
            return
        check_names(names, getattr(self, "feature_names_in_", None), owner)
        if p != self.n_features_in_:
            raise ValueError(
                f"X has {p} features, but {owner} is expecting {self.n_features_in_} features "
                "as input."
            )
