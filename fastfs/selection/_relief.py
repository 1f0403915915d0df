"""Relief, ReliefF and RReliefF: scores from each row's k nearest neighbours."""

from typing import Any

import numpy as np
from sklearn.utils import ClassifierTags

from fastfs._core.params import integer
from fastfs._core.target import Target, read_target
from fastfs._core.threads import Workers
from fastfs._engines.neighbour_diffs import in_pieces
from fastfs._engines.pair_tiles import nearest_by_group
from fastfs.selection._relief_base import Problem, ReliefBase


class ReliefF(ReliefBase):
    """Score columns by how they tell each row from its nearest neighbours in other classes.

    A row scores its mean diff to the k nearest misses of each other class, weighted by
    P(class) / (1 - P(own class)), minus its mean diff to the k nearest hits (Kononenko 1994).
    A column's score is the mean over rows, from -1 to 1. For a quantity this is RReliefF
    (Robnik-Sikonja and Kononenko 2003). Time is O(n^2 p), and memory O(np + nk).

    Parameters
    ----------
    n_features_to_select : int or float, optional
        A count or a fraction. With no ``threshold`` either, the best 10 are kept.
    n_neighbors : int, default=10
    $shared

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> ReliefF(2).fit(X, y).get_feature_names_out().tolist()
    ['petal length (cm)', 'petal width (cm)']
    """

    _rules = {**ReliefBase._rules, "n_neighbors": integer(1)}

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        n_neighbors: int = 10,
        threshold: float | None = None,
        n_targets: float | None = None,
        discrete_features: Any = "auto",
        task: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.n_neighbors = n_neighbors
        self.threshold = threshold
        self.n_targets = n_targets
        self.discrete_features = discrete_features
        self.task = task
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _score(self, problem: Problem) -> np.ndarray:
        score = _score_classes if problem.y.n_classes else _score_quantity
        return score(problem, self.n_neighbors, self._workers)


class Relief(ReliefBase):
    """The original Relief for two classes (Kira and Rendell 1992).

    Each row finds one nearest hit and one nearest miss by Euclidean distance over diffs, and
    scores diff(miss)^2 - diff(hit)^2. Time is O(n^2 p), and memory O(np). :class:`ReliefF` is
    steadier and takes any target.

    Parameters
    ----------
    n_features_to_select : int or float, optional
        A count or a fraction. With no ``threshold`` either, the best 10 are kept.
    $shared

    Examples
    --------
    >>> X = [[0, 0.3], [0, 0.9], [1, 0.2], [1, 0.7]]
    >>> Relief(1).fit(X, ["no", "no", "yes", "yes"]).get_support().tolist()
    [True, False]
    """

    _squared = True

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        threshold: float | None = None,
        n_targets: float | None = None,
        discrete_features: Any = "auto",
        task: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.threshold = threshold
        self.n_targets = n_targets
        self.discrete_features = discrete_features
        self.task = task
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _read_target(self, y: Any, n_rows: int) -> Target:
        target = read_target(y, n_rows, self.task)
        if self.task == "auto" and not target.n_classes and len(np.unique(target.values)) == 2:
            return read_target(y, n_rows, "classification")
        if target.n_classes != 2:
            found = f"has {target.n_classes} classes" if target.n_classes else "is a quantity"
            raise ValueError(f"Relief needs two classes, but y {found}. Use ReliefF.")
        return target

    def _score(self, problem: Problem) -> np.ndarray:
        return _score_classes(problem, 1, self._workers)


def _score_classes(problem: Problem, k: int, workers: Workers) -> np.ndarray:
    codes = problem.y.values
    priors = np.bincount(codes) / len(codes)
    total = np.zeros(len(problem.n_scored))
    for targets, rows, counts in nearest_by_group(
        problem.space, codes, k, workers, problem.targets
    ):
        own, places = codes[targets], np.arange(len(targets))
        weights = priors[:, None] / (1 - priors[own])
        weights[own, places] = -1.0
        starts = (np.arange(len(priors))[:, None] * rows.shape[1] + places) * rows.shape[2]
        sets = in_pieces(
            np.tile(targets, len(priors)),
            weights.ravel(),
            starts.ravel(),
            counts.ravel(),
            rows.ravel(),
        )
        total += problem.diffs.weigh(sets, problem.space.squared)[0]
    return total / problem.n_scored


def _score_quantity(problem: Problem, k: int, workers: Workers) -> np.ndarray:
    """P(the column differs | y differs) - P(the column differs | y is alike), among neighbours."""
    y, one_group = problem.y.values, np.zeros(len(problem.y.values), np.intp)
    unlike, alike = np.zeros((2, 2, len(problem.n_scored)))
    for targets, rows, counts in nearest_by_group(
        problem.space, one_group, k, workers, problem.targets
    ):
        members = rows[0, : len(targets), : counts[0, 0]].ravel()
        centres = np.repeat(targets, counts[0, 0])
        y_diffs = abs(y[centres] - y[members]) / np.ptp(y)
        starts, ones = np.arange(len(members)), np.ones(len(members), np.int32)
        unlike += problem.diffs.weigh(in_pieces(centres, y_diffs, starts, ones, members))
        alike += problem.diffs.weigh(in_pieces(centres, 1 - y_diffs, starts, ones, members))
    return _mean_diff(*unlike) - _mean_diff(*alike)


def _mean_diff(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.divide(sums, weights, out=np.zeros_like(sums), where=weights > 1e-9)
