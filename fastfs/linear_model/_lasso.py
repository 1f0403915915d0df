"""LASSO and the elastic net."""

from typing import Any, Self

from fastfs.linear_model._base import CV_RULES, Penalised, Regressor


class Lasso(Regressor, Penalised):
    """Minimise |y - Xw - b|^2 / 2n + alpha |w|_1, to a certified duality gap.

    The textbook's lambda on the plain sum of squares is 2 n alpha. A fit costs a few passes over
    X, and dense algebra on the columns in use. Weakly correlated columns may be copied, at two
    bytes a cell. Sparse input stays sparse.

    Parameters
    ----------
    alpha : float, default=1.0
    $shared
    warm_start : bool, default=False
        Start from the last fit's weights.
    precompute, copy_X, selection, random_state : optional
        Accepted as in scikit-learn. They have no effect: X is never changed, and nothing is random.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_, dual_gap_ : float
    n_iter_ : int

    Examples
    --------
    >>> Lasso(0.1).fit([[0, 1], [1, 0], [2, 1]], [0, 1, 2]).coef_.round(6).tolist()
    [0.85, 0.0]
    """

    _takes_chunks = True

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        positive: bool = False,
        penalty_weights: Any = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        warm_start: bool = False,
        precompute: bool | str = False,
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.penalty_weights = penalty_weights
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.warm_start = warm_start
        self.precompute = precompute
        self.copy_X = copy_X
        self.selection = selection
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, an array, data frame or sparse matrix."""
        self._fit_alpha(X, y, sample_weight)
        return self


class LassoCV(Regressor, Penalised):
    """:class:`Lasso` at the alpha that cross-validation picks. The folds run in parallel.

    Parameters
    ----------
    alphas : int or list of float, default=100
        As in :func:`lasso_path`.
    eps : float, default=1e-3
    cv : int, splitter or list of splits, default=5
    rule : {"min", "1se"}, default="min"
        The alpha of least error, or the largest within one standard error of it.
    $shared
    verbose : bool, default=False
    precompute, copy_X, selection, random_state : optional
        Accepted as in scikit-learn, with no effect.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        ``l1_ratio`` may be a list to choose from; the next two then gain a first axis.
    alphas_ : ndarray of shape (n_alphas,)
    mse_path_ : ndarray of shape (n_alphas, n_folds)
    coef_, intercept_, dual_gap_, n_iter_
        As in :class:`Lasso`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> LassoCV(rule="1se").fit(*load_diabetes(return_X_y=True)).coef_.nonzero()[0].tolist()
    [1, 2, 3, 6, 8, 9]
    """

    _rules = CV_RULES

    def __init__(
        self,
        alphas: Any = 100,
        *,
        eps: float = 1e-3,
        cv: Any = 5,
        rule: str = "min",
        l1_ratio: Any = 1.0,
        fit_intercept: bool = True,
        positive: bool = False,
        penalty_weights: Any = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: bool = False,
        precompute: bool | str = "auto",
        copy_X: bool = True,
        selection: str = "cyclic",
        random_state: Any = None,
    ) -> None:
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.rule = rule
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.penalty_weights = penalty_weights
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.precompute = precompute
        self.copy_X = copy_X
        self.selection = selection
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to X, an array, data frame or sparse matrix. Rows of a group stay in one fold."""
        self.mse_path_ = self._fit_by_cv(X, y, sample_weight, groups)
        return self
