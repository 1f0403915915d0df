"""TuRF: repeated scoring, with the worst columns dropped each round."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from fastfs._core.arrays import stable_order
from fastfs._core.params import COUNT_OR_FRACTION, ESTIMATOR, NONE, is_integer
from fastfs._core.progress import progress_bar
from fastfs._core.table import Table, read_table, take_columns
from fastfs._engines.columns import profile_columns
from fastfs.selection._base import ScoringSelector
from fastfs.selection._relief import ReliefF


class TuRF(ScoringSelector):
    """Refit a scoring selector, dropping its worst columns each round (Moore and White 2007).

    Noise columns blur the neighbours that Relief relies on, and each round sharpens them.
    Dropped columns rank by when they left. The cost is about ``1 / step`` fits of the selector.

    Parameters
    ----------
    selector : estimator, optional
        Anything that sets ``feature_importances_``. The default is ``ReliefF()``. Its own count
        and threshold are ignored.
    n_features_to_select : int or float, optional
        A count or a fraction. With no ``threshold`` either, 10 are kept.
    step : int or float, default=0.5
        The count, or the fraction of the remaining columns, to drop each round.
    threshold : float, optional
        Go on dropping until all the remaining columns score at least this.
    n_jobs, random_state : optional
        If given, they replace the selector's own.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features,)
        Each column's score in the last round that it took part in.
    ranking_ : ndarray of shape (n_features,)
        1 is best.
    support_, discrete_features_ : ndarray of bool
    task_ : str
        Set if the selector has it.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).integers(0, 2, (300, 40))
    >>> TuRF(n_features_to_select=2).fit(X, X[:, 2] ^ X[:, 5]).get_support(indices=True).tolist()
    [2, 5]
    """

    _rules = {"selector": NONE | ESTIMATOR, "step": COUNT_OR_FRACTION}
    _takes_sparse = _takes_missing = True

    def __init__(
        self,
        selector: Any = None,
        *,
        n_features_to_select: float | None = None,
        step: float = 0.5,
        threshold: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.selector = selector
        self.n_features_to_select = n_features_to_select
        self.step = step
        self.threshold = threshold
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.selector, "__sklearn_tags__"):
            inner = get_tags(self.selector).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def _read(self, X: Any, min_rows: int = 1) -> Table:
        return read_table(X, getattr(self.selector, "discrete_features", "auto"), min_rows)

    def fit(self, X: Any, y: Any) -> Self:
        """Score and drop columns of X until the wanted number remains.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        """
        table = self._start_fit(X)
        n_columns = table.shape[1]
        wanted = self._count_wanted(n_columns) or n_columns
        order, scores, n_left = np.arange(n_columns), np.zeros(n_columns), n_columns
        # Nominal columns are found once, because the rounds see text only as codes.
        nominal = profile_columns(table, self._workers).nominal
        with progress_bar(self.verbose, n_columns - wanted or None, "columns dropped") as advance:
            while True:
                left = np.sort(order[:n_left])
                values = table.values if n_left == n_columns else take_columns(table.values, left)
                selector = self._fresh_selector(nominal[left]).fit(values, y)
                if not hasattr(selector, "feature_importances_"):
                    raise TypeError(f"{selector!r} does not set feature_importances_.")
                scores[left] = selector.feature_importances_
                ranks = getattr(selector, "ranking_", -scores[left])
                order[:n_left] = left[stable_order(ranks)]
                passing = (
                    n_left if self.threshold is None else (scores[left] >= self.threshold).sum()
                )
                surplus = n_left - max(min(wanted, passing), 1)
                if surplus == 0:
                    break
                step = self.step if is_integer(self.step) else max(int(self.step * n_left), 1)
                n_left -= int(min(step, surplus))
                advance(min(step, surplus))
        self.discrete_features_ = nominal
        if hasattr(selector, "task_"):
            self.task_ = selector.task_
        self._keep_best(table, scores, order, n_left)
        return self

    def _fresh_selector(self, nominal: np.ndarray) -> Any:
        selector = ReliefF() if self.selector is None else clone(self.selector)
        handed_down = {"n_jobs": self.n_jobs, "random_state": self.random_state}
        settings = {name: value for name, value in handed_down.items() if value is not None}
        if isinstance(selector, ScoringSelector):
            settings |= {
                "n_features_to_select": 1.0,
                "threshold": None,
                "discrete_features": nominal,
            }
        known = selector.get_params()
        return selector.set_params(**{k: v for k, v in settings.items() if k in known})
