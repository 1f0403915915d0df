"""Ridge regression, at a given alpha or at that of least leave-one-out error."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastfs._core.notices import warn
from fastfs._core.params import FLAG, LIST, number
from fastfs._core.table import Table
from fastfs._core.target import read_weights
from fastfs._engines import ridge
from fastfs._engines.leave_one_out import dwarfing, leave_one_out
from fastfs._engines.moments import Moments
from fastfs._engines.rough_moments import rough_moments
from fastfs._engines.squared import Squared
from fastfs.linear_model._base import Regressor
from fastfs.linear_model._problem import read_alphas

# A longer short side makes conjugate gradients the cheaper route.
_MOST_DIRECT, _MOST_DIRECT_SPARSE = 5000, 200


class _Ridge(Regressor):
    fit_intercept: bool

    def _prepare(
        self, table: Table, y: np.ndarray, weights: Any, direct: bool, known: Moments | None = None
    ) -> tuple[Squared, float]:
        """The centred problem, whose weights add up to 1, and what they added up to before."""
        n, p = table.shape
        whole = direct and p <= n
        loss = Squared(table, y, weights, self.fit_intercept, self._workers, whole, known)
        return loss, n if weights is None else weights.sum()

    def _store(self, table: Table, loss: Squared, w: np.ndarray) -> Self:
        self.coef_ = w.astype(table.float_dtype)
        self.intercept_ = float(loss.y_mean - (loss.means * w).sum())  # a dot would wake BLAS
        return self


class Ridge(_Ridge):
    """Minimise |y - Xw - b|^2 + alpha |w|^2. It shrinks the weights, but sets none to zero.

    Time is O(np min(n, p)) and memory O(min(n, p)^2). With both sides above 5,000, or above 200
    if X is sparse, it takes conjugate gradients, each step a pass over X.

    Parameters
    ----------
    alpha : float, default=1.0
    fit_intercept : bool, default=True
    tol : float, default=1e-9
        The relative residual at which conjugate gradients stop.
    n_jobs : int, optional

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float

    Examples
    --------
    >>> Ridge(2).fit([[0], [1], [2]], [0, 1, 2]).coef_.round(6).tolist()
    [0.5]
    """

    _rules = {"alpha": number(0), "fit_intercept": FLAG}
    _takes_chunks = True

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        tol: float = 1e-9,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, an array, data frame or sparse matrix."""
        table = self._start_fit(X, 1)
        most = _MOST_DIRECT_SPARSE if table.is_sparse else _MOST_DIRECT
        direct = table.is_lazy or min(table.shape) <= most
        y = self._read_target(y, table.shape[0]).values
        weights, tall = read_weights(sample_weight, len(y)), table.shape[0] >= table.shape[1]
        if direct and tall and (rough := rough_moments(table.values, self._workers, 0, weights, y)):
            loss, total = self._prepare(table, y, weights, True, rough)
            if (w := ridge.solve_by_refining(loss, self.alpha / total)) is not None:
                return self._store(table, loss, w)
        loss, total = self._prepare(table, y, weights, direct)
        alpha = self.alpha / total
        if direct and not tall and dwarfing(loss, alpha).any():  # that route sets them apart
            return self._store(table, loss, leave_one_out(loss, np.array([alpha]))[1](0))
        if direct:
            return self._store(table, loss, ridge.solve_directly(loss, alpha))
        w, unfinished = ridge.solve_by_gradients(loss, alpha, self.tol)
        if unfinished:
            warn(
                "Conjugate gradients did not converge. Raise alpha.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self._store(table, loss, w)


class RidgeCV(_Ridge):
    """:class:`Ridge` at the alpha of least leave-one-out error.

    Nothing is refitted: a left-out row's error is its residual over one minus its leverage.
    Time is O(np min(n, p)), and memory O(min(n, p)^2).

    Parameters
    ----------
    alphas : list of float, default=(0.1, 1.0, 10.0)
    fit_intercept : bool, default=True
    n_jobs : int, optional

    Attributes
    ----------
    alpha_ : float
    alphas_, mse_path_ : ndarray of shape (n_alphas,)
        The alphas, largest first, and their mean squared leave-one-out errors.
    best_score_ : float
        Minus the least of those.
    coef_, intercept_
        As in :class:`Ridge`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> RidgeCV([0.001, 0.01, 0.1, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    _rules = {"alphas": LIST, "fit_intercept": FLAG}

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, an array, data frame or sparse matrix."""
        table = self._start_fit(X)
        alphas = read_alphas(self.alphas)
        y = self._read_target(y, table.shape[0]).values
        loss, total = self._prepare(table, y, read_weights(sample_weight, len(y)), True)
        errors, weights_at = leave_one_out(loss, alphas / total)
        best = int(np.nanargmin(errors))
        self.alphas_, self.mse_path_ = alphas, errors
        self.alpha_, self.best_score_ = float(alphas[best]), -float(errors[best])
        return self._store(table, loss, weights_at(best))
