"""The Las Vegas Wrapper: random subsets, kept when they do better."""

import hashlib
import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from fastfs._core.folds import make_folds, unsplit_rows
from fastfs._core.params import COUNT_OR_FRACTION, ESTIMATOR, NONE, integer
from fastfs._core.table import read_table
from fastfs._engines.design import standardised
from fastfs._engines.subset_factor import Groups
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._protocol import Evaluator
from fastfs.criteria._wrapper import CrossValidation
from fastfs.search._walk import Subset, Walk, beats, joined
from fastfs.selection._search_base import SIZE_RANGE, SearchSelector

_BATCH = 32


class LasVegasWrapper(SearchSelector):
    """Draw random subsets, and keep one when it scores higher, or as high with fewer columns.

    Each draw takes a size uniformly and then its columns, and cross-validates the learner on them
    (Liu and Setiono 1996). A repeat is not scored again, but counts as a draw. Each draw costs one
    cross-validation.

    Parameters
    ----------
    estimator : estimator, optional
        The default is 5 nearest neighbours on standardised columns. It takes text, and fills gaps
        with the column's mean.
    patience : int, default=200
        Stop after this many draws in a row with no acceptance.
    n_features_to_select : int, float or (min, max), optional
        The sizes to draw. The default is all.
    $shared

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> LasVegasWrapper(random_state=0).fit(X, X[:, 1] * X[:, 3] > 0).subset_.tolist()
    [1, 3]
    """

    _rules = {
        **SearchSelector._rules,
        "estimator": NONE | ESTIMATOR,
        "patience": integer(1),
        "n_features_to_select": NONE | COUNT_OR_FRACTION | SIZE_RANGE,
    }
    _takes_missing = True

    def __init__(
        self,
        estimator: Any = None,
        *,
        patience: int = 200,
        n_features_to_select: Any = None,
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
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.patience = patience
        self.n_features_to_select = n_features_to_select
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

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Run the search.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
        groups : array of shape (n_samples,), optional
            Rows of one group stay in one fold.
        """
        problem = self._read_problem(
            X, y, groups, "auto" if self.estimator is None else self.estimator
        )
        if self.estimator is None:
            evaluator = self._default_learner(problem.data)
        else:
            evaluator = CrossValidation(self.estimator, self.cv, self.scoring).bind(problem.data)
        walk = self._start_walk(problem, evaluator)
        self._run(problem, walk, lambda: self._draw(walk))
        return self

    def _default_learner(self, data: Dataset) -> Evaluator:
        # Distances tie on nominal columns. With shuffled training rows, no class wins the ties.
        shuffle = np.random.default_rng(0).permutation
        folds = [
            (shuffle(train), test)
            for train, test in make_folds(self.cv, data.target, data.row_groups)
        ]
        together = unsplit_rows(self.cv, data.row_groups, folds, data.table.shape[0])
        values, columns = standardised(data.table, data.target, data.workers, together)
        data = replace(
            data, table=read_table(values), items=columns.of(data.items), given=None, folds=folds
        )
        learner = KNeighborsClassifier if data.target.n_classes else KNeighborsRegressor
        return CrossValidation(
            learner(min(5, *(len(train) for train, _ in folds))), scoring=self.scoring
        ).bind(data)

    def _draw(self, walk: Walk) -> tuple[float, Subset]:
        low, high = walk.smallest - len(walk.forced), walk.largest - len(walk.forced)
        n_subsets = sum(
            math.comb(len(walk.free), size) for size in range(low, min(high, low + 64) + 1)
        )
        scores: dict[bytes, float] = {}
        best: tuple[float, Subset] = (-np.inf, ())
        draws, failures = [walk.everything] if high == len(walk.free) else [], 0
        while failures < self.patience and len(scores) < n_subsets:
            # Draws do not depend on scores, so a batch that patience allows is scored at once.
            while len(draws) < min(_BATCH, self.patience - failures):
                size = walk.random.randint(low, high + 1)
                drawn = np.sort(walk.random.permutation(walk.free)[:size])  # quicker than Python's
                draws.append(joined([*walk.forced, *drawn.tolist()]))
            keys = [hashlib.blake2b(np.array(draw).tobytes()).digest()[:16] for draw in draws]
            new = {key: draw for key, draw in zip(keys, draws, strict=True) if key not in scores}
            if new:
                subsets = Groups.of_sizes(
                    np.concatenate(list(new.values())), list(map(len, new.values()))
                )
                scores.update(zip(new, walk.score_many(subsets).tolist(), strict=True))
            for key, draw in zip(keys, draws, strict=True):
                as_good_and_smaller = not beats(best[0], scores[key]) and len(draw) < len(best[1])
                if beats(scores[key], best[0]) or as_good_and_smaller:
                    best, failures = (scores[key], draw), 0
                else:
                    failures += 1
            draws = []
        walk.proven = len(scores) == n_subsets
        return best
