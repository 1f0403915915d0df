"""The LASSO for classes."""

from typing import Any, Self

from fastfs.linear_model._base import CV_RULES, Classifier, Penalised


class LogisticLasso(Classifier, Penalised):
    """Minimise the mean log loss + alpha |w|_1, for two classes or many, as glmnet does.

    scikit-learn's C is 1 / (n alpha). With k weights in use, it costs a few Hessians of
    O(n k^2) and a few dozen passes over their columns, or for a large k some hundred passes.

    Parameters
    ----------
    alpha : float, default=0.01
    $shared
    warm_start : bool, default=False
        Start from the last fit's weights.

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_, classes_ : ndarray
    dual_gap_ : float
    n_iter_ : int

    Examples
    --------
    >>> model = LogisticLasso(0.1).fit([[0, 1], [1, 0], [2, 0], [3, 1]], ["a", "a", "b", "b"])
    >>> model.coef_.round(2).tolist(), model.predict([[4, 0]]).tolist()
    ([[2.04, 0.0]], ['b'])
    """

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        positive: bool = False,
        penalty_weights: Any = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        warm_start: bool = False,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X, an array, data frame or sparse matrix."""
        self._fit_alpha(X, y, sample_weight)
        return self


class LogisticLassoCV(Classifier, Penalised):
    """:class:`LogisticLasso` at the alpha of least cross-validated log loss.

    Parameters
    ----------
    alphas : int or list of float, default=50
        As in :func:`lasso_path`.
    eps : float, optional
        The default is 1e-2 with more columns than rows. Otherwise it is 1e-3, and the grid goes
        on while the loss clearly falls.
    cv : int, splitter or list of splits, default=5
    rule : {"min", "1se"}, default="min"
        The alpha of least loss, or the largest within one standard error of it.
    $shared
    verbose : bool, default=False

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,)
    loss_path_ : ndarray of shape (n_alphas, n_folds)
    coef_, intercept_, classes_, dual_gap_, n_iter_
        As in :class:`LogisticLasso`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> LogisticLassoCV().fit(X, y).score(X, y) > 0.97
    True
    """

    _rules = CV_RULES

    def __init__(
        self,
        alphas: Any = 50,
        *,
        eps: float | None = None,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to X, an array, data frame or sparse matrix. Rows of a group stay in one fold."""
        self.loss_path_ = self._fit_by_cv(X, y, sample_weight, groups)
        return self
