"""Stability selection."""

import math
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state, get_tags

from fastfs._core.arrays import stable_order
from fastfs._core.calls import Caller, seeded_clones
from fastfs._core.notices import silence
from fastfs._core.params import ESTIMATOR, FRACTION, NONE, integer
from fastfs._core.table import Table, as_container, read_table, take_rows
from fastfs._core.target import read_target
from fastfs._engines.nominal import as_classes
from fastfs._engines.pair_space import dense_if_quicker
from fastfs.selection._base import ScoringSelector
from fastfs.selection._lasso import LassoSelector
from fastfs.selection._relief_base import ReliefBase

_NARROW = 50


def _select(selector: Any, X: Any, y: np.ndarray, rows: np.ndarray) -> tuple[Any, ...]:
    with silence():  # not once for every half
        selector.fit(take_rows(X, rows), y[rows])
    support = selector.get_support()
    return (
        np.flatnonzero(support),
        getattr(selector, "ranking_", ~support),
        getattr(selector, "discrete_features_", False),
    )


def _is_typed(table: Table) -> bool:
    """Whether the container says something of its columns that their numbers do not."""
    return table.is_lazy or bool(np.count_nonzero(table.nominal | table.time))


def _kernel_cost(selector: Any, table: Table, fraction: float) -> float:
    """Rough nanoseconds of a Relief fit, if threads gain by taking whole fits, and else 0."""
    if not isinstance(selector, ReliefBase) or table.is_sparse or table.is_lazy:
        return 0
    n_rows = fraction * table.shape[0]
    cost = n_rows * (table.shape[1] * (2 + n_rows / 100) + 500)
    return cost if 4e5 < cost < 2e7 else 0


class StabilitySelector(ScoringSelector):
    """Keep the columns that a selector chooses in most random halves of the rows.

    The halves are stratified (Meinshausen and Buehlmann 2010). It costs ``n_subsamples`` fits.

    Parameters
    ----------
    selector : selector, optional
        The default is :class:`LassoSelector`: cross-validated up to 50 columns, and beyond that
        for sqrt(0.8 p) columns, with which a few false choices at most are expected.
    threshold : float, default=0.6
        The least frequency.
    n_features_to_select : int or float, optional
        Keep at most this many.
    n_subsamples : int, default=50
    sample_fraction : float, default=0.5
    task : {"auto", "classification", "regression"}, default="auto"
    n_jobs : int, optional
    random_state : int or RandomState, optional
    verbose : bool, default=False

    Attributes
    ----------
    frequencies_, feature_importances_ : ndarray of shape (n_features,)
    stability_ : float
        The index of Nogueira et al. (2018): 1 if all halves agree, and about 0 for chance.
    ranking_ : ndarray of shape (n_features,)
    support_, discrete_features_ : ndarray of bool
    task_ : str

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 100))
    >>> y = X[:, 3] - X[:, 8] + X[:, 40]
    >>> StabilitySelector(random_state=0).fit(X, y).get_support(indices=True).tolist()
    [3, 8, 40]
    """

    _rules = {
        "selector": NONE | ESTIMATOR,
        "threshold": NONE | FRACTION,
        "n_subsamples": integer(2),
        "sample_fraction": FRACTION,
    }

    _takes_sparse = True

    def __init__(
        self,
        selector: Any = None,
        *,
        threshold: float | None = 0.6,
        n_features_to_select: float | None = None,
        n_subsamples: int = 50,
        sample_fraction: float = 0.5,
        task: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.selector = selector
        self.threshold = threshold
        self.n_features_to_select = n_features_to_select
        self.n_subsamples = n_subsamples
        self.sample_fraction = sample_fraction
        self.task = task
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def _takes_missing(self) -> bool:  # type: ignore[override]
        return (
            hasattr(self.selector, "__sklearn_tags__")
            and get_tags(self.selector).input_tags.allow_nan
        )

    def _read(self, X: Any, min_rows: int = 1) -> Table:
        return read_table(X, getattr(self.selector, "discrete_features", "auto"), min_rows)

    def fit(self, X: Any, y: Any) -> Self:
        """Select from X, an array, data frame or sparse matrix."""
        X = as_container(X)
        table = self._start_fit(X)
        p, target = table.shape[1], read_target(y, table.shape[0], self.task)
        count, random = self._count_wanted(p), check_random_state(self.random_state)
        table.require_finite(allow_missing=self.selector is not None)
        selector = (
            LassoSelector(math.ceil(math.sqrt(0.8 * p)) if p > _NARROW else None)
            if self.selector is None
            else self.selector
        )
        if not hasattr(selector, "get_support"):
            raise TypeError(f"selector must have get_support; {selector!r} does not.")
        if isinstance(selector, ReliefBase) and table.detect_nominal and not _is_typed(table):
            table = dense_if_quicker(table)
            X = table.values  # read once, and not for every half
        classes = as_classes(target, 4)
        strata = [np.flatnonzero(classes == code) for code in range(classes.max() + 1)]
        sizes = [math.ceil(self.sample_fraction * len(rows)) for rows in strata]
        halves, seeds = [], []
        for _ in range(self.n_subsamples):
            drawn = [random.permutation(rows)[:n] for rows, n in zip(strata, sizes, strict=True)]
            halves.append(np.sort(np.concatenate(drawn)))
            seeds.append(random.randint(2**31 - 1))
        copies = seeded_clones(selector, seeds, target.task)
        jobs = [(copy, X, target.labels, rows) for copy, rows in zip(copies, halves, strict=True)]
        supports, rankings, nominal = zip(
            *Caller(
                self.n_jobs, self.verbose, _kernel_cost(selector, table, self.sample_fraction)
            ).map(_select, jobs),
            strict=True,
        )

        frequencies = np.bincount(np.concatenate(supports), minlength=p) / len(jobs)
        by_chance = frequencies.mean() * (1 - frequencies.mean())
        variance = np.mean(frequencies * (1 - frequencies)) * len(jobs) / (len(jobs) - 1)
        self.frequencies_ = frequencies
        self.stability_ = float(1 - variance / by_chance) if by_chance else 1.0
        self.task_, self.discrete_features_ = target.task, table.nominal | nominal[0]
        by_rank = stable_order(np.sum(rankings, axis=0))
        self._keep_best(table, frequencies, by_rank[stable_order(-frequencies[by_rank])], count)
        return self
