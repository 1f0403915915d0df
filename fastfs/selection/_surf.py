"""SURF and MultiSURF: scores from all the rows inside a radius."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from fastfs._core.params import FLAG
from fastfs._core.table import Table
from fastfs._core.target import Target
from fastfs._core.threads import spans
from fastfs._engines.columns import Profile
from fastfs._engines.neighbour_diffs import from_masks, shuffled_diffs
from fastfs._engines.pair_space import whole_tiles
from fastfs._engines.pair_strips import Strips
from fastfs._engines.pair_sums import mean_pair_distance
from fastfs._kernels.pair_radius import RadiusRule
from fastfs.selection._relief_base import Problem, ReliefBase, blank_columns

_SORTED_ROWS = 1000
_LEAST_TASK = 1e5  # nanoseconds, beside which a task's Python is little
_HIT_AND_MISS = np.array([-1.0, 1.0])


class _RadiusRelief(ReliefBase):
    _rules = {**ReliefBase._rules, "star": FLAG}
    _far_by_sameness = False

    def __init__(
        self,
        n_features_to_select: float | None = None,
        *,
        star: bool = False,
        threshold: float | None = None,
        n_targets: float | None = None,
        discrete_features: Any = "auto",
        task: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.star = star
        self.threshold = threshold
        self.n_targets = n_targets
        self.discrete_features = discrete_features
        self.task = task
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @abstractmethod
    def _radius(self, problem: Problem, rows: Any) -> float:
        """One radius for all targets, or NaN to let each find its own."""

    def _add_over_targets(
        self, problem: Problem, work: Any, total: np.ndarray, cost: float
    ) -> np.ndarray:
        """Add up ``work(targets, masks, hit_gap)`` over blocks of targets, and take the mean."""
        space, y, workers, n = problem.space, problem.y, self._workers, problem.space.n_rows
        right = space.pack(np.arange(n), workers)
        left = right if problem.targets is None else space.pack(problem.targets, workers)
        labels = np.zeros(whole_tiles(n))
        labels[:n] = y.values
        hit_gap = 0.5 if y.n_classes else float(y.values.std(ddof=1))
        rule = RadiusRule(self._radius(problem, right), labels, hit_gap)
        strips = Strips(left, right, space.pair_cost)

        def run(block: slice) -> np.ndarray:
            return work(left.ids[block], strips.mark(block, rule, bool(self.star)), hit_gap)

        cost *= len(left.ids) * n * (1 + 2 * space.pair_cost)
        height = whole_tiles(int(len(left.ids) * _LEAST_TASK / cost) + 1)
        workers.run(
            run,
            spans(len(left.ids), height),
            cost,
            fold=total.__iadd__,
            blas=total.ndim > 1,
            label="rows",
        )
        return total / problem.n_scored

    def _combine(self, misses_minus_hits: Any) -> np.ndarray:
        """From each side's mean diffs, and the count of sides that had any, to scores."""
        scores = misses_minus_hits(0)[0]
        if self.star:
            diffs, counted = misses_minus_hits(1)
            scores += counted - diffs if self._far_by_sameness else -diffs
        return scores

    def _score_table(self, table: Table, y: Target, targets: Any) -> tuple[np.ndarray, Profile]:
        if table.shape[0] >= _SORTED_ROWS:
            # In order of y, nearby rows are all hits or all misses, which makes for longer runs.
            order = np.argsort(y.values, kind="stable")
            values = table.values.tocsr() if table.is_sparse else table.values
            table, y = replace(table, values=values[order]), replace(y, values=y.values[order])
            targets = None if targets is None else np.sort(np.argsort(order)[targets])
        problem, profile = self._prepare(table, y, targets)

        def score(own: np.ndarray, masks: np.ndarray, hit_gap: float) -> np.ndarray:
            targets, signs = np.concatenate([own, own]), _HIT_AND_MISS.repeat(len(own))
            sides = masks.reshape(len(masks), len(targets), -1)
            return self._combine(
                lambda far: problem.diffs.weigh(from_masks(targets, signs, sides[far]))
            )

        return self._add_over_targets(problem, score, np.zeros(len(problem.n_scored)), 1), profile

    def _score_shuffles(self, X: Any, y: Any, orders: np.ndarray) -> np.ndarray | None:
        """Scores for many orders of y, on one set of neighbourhoods. None for sparse X."""
        table, target, targets = self._read_problem(X, y)
        if table.is_sparse:
            return None
        problem, profile = self._prepare(table, target, targets)
        labels = problem.y.values[orders.T].astype(
            np.min_scalar_type(problem.y.n_classes) if problem.y.n_classes else np.float64,
            order="C",
        )
        cells = problem.diffs.as_table()

        def score(own: np.ndarray, masks: np.ndarray, hit_gap: float) -> np.ndarray:
            either = masks[:, 0] | masks[:, 1]
            return self._combine(
                lambda far: shuffled_diffs(cells, own, either[far], labels, hit_gap)
            )

        total = np.zeros((len(orders), len(problem.n_scored)))
        return self._add_over_targets(problem, score, total, len(orders) / 10) * ~blank_columns(
            profile
        )


class SURF(_RadiusRelief):
    """Relief over all neighbours nearer than the mean pair distance (Greene et al. 2009).

    A row scores its mean diff to near misses minus its mean diff to near hits. For a quantity, a
    hit lies within one standard deviation of y. Time is O(n^2 p), and memory O(np).

    Parameters
    ----------
    n_features_to_select : int or float, optional
        A count or a fraction. With no ``threshold`` either, the best 10 are kept.
    star : bool, default=False
        SURF*: far rows score too, with the signs reversed. It favours interactions and can miss
        columns that act alone.
    $shared

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).integers(0, 2, (200, 8))
    >>> SURF(2).fit(X, X[:, 2] ^ X[:, 5]).get_support(indices=True).tolist()
    [2, 5]
    """

    def _radius(self, problem: Problem, rows: Any) -> float:
        return mean_pair_distance(problem.space, rows, self._workers)


class MultiSURF(_RadiusRelief):
    """Relief with a radius for each row, and no k to choose (Urbanowicz et al. 2018).

    A row's neighbours are nearer than its mean distance minus half the standard deviation of its
    distances. It scores its mean diff to near misses minus its mean diff to near hits. For a
    quantity, a hit lies within one standard deviation of y. Time is O(n^2 p), and memory O(np).

    Parameters
    ----------
    n_features_to_select : int or float, optional
        A count or a fraction. With no ``threshold`` either, the best 10 are kept.
    star : bool, default=False
        MultiSURF*: rows beyond the mean plus half a deviation score too, by 1 - diff. It favours
        interactions and can miss columns that act alone.
    $shared

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).integers(0, 2, (200, 8))
    >>> MultiSURF(2).fit(X, X[:, 2] ^ X[:, 5]).get_support(indices=True).tolist()
    [2, 5]
    """

    _far_by_sameness = True

    def _radius(self, problem: Problem, rows: Any) -> float:
        return np.nan
