"""Relief, ReliefF and RReliefF: scores from each row's k nearest neighbours."""

from typing import Any

import numpy as np
from sklearn.utils import ClassifierTags

from fastfs._core.params import integer
from fastfs._core.target import Target, read_target
from fastfs.selection._relief_nearest import NearestRelief


class ReliefF(NearestRelief):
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

    _rules = {**NearestRelief._rules, "n_neighbors": integer(1)}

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


class Relief(NearestRelief):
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
    n_neighbors = 1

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
