"""Any search with any criterion."""

from typing import Any, Self

import numpy as np

from fastfs import search as searches
from fastfs._core.params import COUNT_OR_FRACTION, NONE, NUMBER, instance_of, one_of
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._protocol import Criterion
from fastfs.criteria._separability import CRITERION, as_criterion
from fastfs.search._size import worthwhile_subset
from fastfs.search._walk import Search, Subset, Walk
from fastfs.selection._search_base import SIZE_RANGE, SearchSelector

_BY_NAME: dict[str, Any] = {
    "individual": searches.Individual,
    "forward": searches.Forward,
    "backward": searches.Backward,
    "bidirectional": searches.Bidirectional,
    "plus_minus": searches.PlusMinus,
    "floating_forward": searches.FloatingForward,
    "floating_backward": searches.FloatingBackward,
    "branch_and_bound": searches.BranchAndBound,
    "exhaustive": searches.Exhaustive,
    "annealing": searches.Annealing,
    "genetic": searches.Genetic,
}
_GREEDY = (searches.Forward, searches.Backward)
_NOISE_CELLS = 1 << 23


class SubsetSelector(SearchSelector):
    """Search for the subset of columns that a criterion scores highest.

    Scatter, Gaussian and R^2 criteria score all candidates by updating a factor: a forward search
    for k columns takes O(npk) time and O(pk) memory. Ties go to the lower column index.

    Parameters
    ----------
    n_features_to_select : int, float, (min, max) or "auto", default="auto"
        A count, a fraction, or a range of either in which the best size wins. "auto" stops when
        a further column helps no more than the best of as many shuffled columns would.
    criterion : str, criterion, estimator or function, default="auto"
        A name as in :func:`separability`, an object from :mod:`fastfs.criteria`, a scikit-learn
        estimator to cross-validate, or ``f(X_subset, y)``. Larger is better.
    search : str or search, default="forward"
        "individual", "forward", "backward", "bidirectional", "plus_minus", "floating_forward",
        "floating_backward", "branch_and_bound", "exhaustive", "annealing", "genetic", or an
        object from :mod:`fastfs.search`.
    tol : float, optional
        Replaces the "auto" rule: take a step while it changes the score by at least ``tol``.
        Going backward, a negative value allows each dropped column to cost that much.
    $shared

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> selector = SubsetSelector(3, search="branch_and_bound").fit(X, y)
    >>> selector.get_feature_names_out().tolist(), selector.is_optimal_
    (['flavanoids', 'color_intensity', 'proline'], True)
    """

    _rules = {
        **SearchSelector._rules,
        "n_features_to_select": one_of("auto") | COUNT_OR_FRACTION | SIZE_RANGE,
        "criterion": CRITERION,
        "search": one_of(*_BY_NAME) | instance_of(Search, "an object from fastfs.search"),
        "tol": NONE | NUMBER,
    }

    _takes_chunks = True

    def __init__(
        self,
        n_features_to_select: Any = "auto",
        *,
        criterion: Any = "auto",
        search: Any = "forward",
        tol: float | None = None,
        cv: Any = 5,
        scoring: Any = "auto",
        include: Any = None,
        exclude: Any = None,
        feature_groups: Any = None,
        max_evaluations: int | None = None,
        max_time: float | None = None,
        discrete_features: Any = "auto",
        task: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.criterion = criterion
        self.search = search
        self.tol = tol
        self.cv = cv
        self.scoring = scoring
        self.include = include
        self.exclude = exclude
        self.feature_groups = feature_groups
        self.max_evaluations = max_evaluations
        self.max_time = max_time
        self.discrete_features = discrete_features
        self.task = task
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _takes_missing(self) -> bool:  # type: ignore[override]
        known = CRITERION.allows(self.criterion)
        return known and (
            self.exclude is not None or as_criterion(self.criterion, True).takes_missing
        )

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Run the search.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        groups : array of shape (n_samples,), optional
            Rows of one group stay in one fold.
        """
        problem = self._read_problem(X, y, groups, self.criterion)
        criterion = as_criterion(
            self.criterion, problem.data.target.n_classes > 0, self.cv, self.scoring
        )
        search = _BY_NAME[self.search]() if isinstance(self.search, str) else self.search
        walk = self._start_walk(problem, criterion.bind(problem.data))
        search.check(walk.evaluator)

        def run() -> None:
            if isinstance(self.n_features_to_select, str):
                self._fix_size(walk, search, criterion, problem.data)
            if walk.smallest == walk.n_items or walk.largest == len(walk.forced):
                walk.score(walk.forced if walk.largest == len(walk.forced) else walk.everything)
                walk.proven = True
            elif not walk.best or type(search) not in _GREEDY:
                search.run(walk)  # choosing the size has already run those two

        self._run(problem, walk, run)
        return self

    def _fix_size(self, walk: Walk, search: Search, criterion: Criterion, data: Dataset) -> None:
        def noise_gains(subset: Subset, copies: np.ndarray) -> np.ndarray:
            evaluator = walk.evaluator
            if hasattr(evaluator, "score_noise"):
                return evaluator.score_noise(subset, copies, walk.random) - evaluator.score(subset)
            evaluator = criterion.bind(data.with_noise(subset, copies, walk.random))
            own = range(len(subset))
            return evaluator.score_additions(
                own, len(subset) + np.arange(len(copies))
            ) - evaluator.score(own)

        least, most = (300, 1000) if walk.evaluator.cost <= 1e5 else (30, 200)
        wanted = np.clip(len(walk.free) * most // 200, least, most)
        n_samples = int(max(min(wanted, _NOISE_CELLS // data.table.shape[0]), 30))
        kept = worthwhile_subset(walk, search.direction, self.tol, noise_gains, n_samples)
        walk.smallest = walk.largest = len(kept)
        if self.tol is None and walk.evaluator.widths is not None and type(search) not in _GREEDY:
            # A search by the plain score would take these for their width.
            rest = walk.outside(kept)
            walk.bar(rest[walk.evaluator.widths[rest] > 1])
