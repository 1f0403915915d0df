"""What the selectors that search over subsets share."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from fastfs._core import folds
from fastfs._core.arrays import compact
from fastfs._core.notices import warn
from fastfs._core.params import (
    COUNT_OR_FRACTION,
    LIST,
    NONE,
    POSITIVE,
    Rule,
    integer,
    resolve_count,
)
from fastfs._core.progress import progress_bar
from fastfs._core.summary import Summary
from fastfs._core.table import Table, as_container, find_columns
from fastfs._core.threads import Workers
from fastfs._engines.subset_factor import Groups
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._protocol import Evaluator
from fastfs.criteria._separability import read_target_for
from fastfs.search._walk import OutOfBudget, Subset, Walk
from fastfs.selection._base import Selector

SHARED_DOC = """cv : int, splitter or list of splits, default=5
        For an estimator. All subsets see the same folds.
    scoring : str or scorer, default="auto"
        For an estimator. "auto" is its own score, or ROC AUC if one class has over 80% of the rows.
    include, exclude : list of names, indices or flags, optional
        Columns forced in, which count toward the size, and columns left out.
    feature_groups : list of lists of names or indices, optional
        Columns that move together. Each group counts as one toward the size.
    max_evaluations : int, optional
    max_time : float, optional
        Seconds. When a budget runs out, the best subset so far is kept, with a warning.
    discrete_features : "auto", bool, or list of names, indices or flags, default="auto"
    task : {"auto", "classification", "regression"}, default="auto"
    n_jobs : int, optional
    random_state : int, RandomState or None
    verbose : bool, default=False

    Attributes
    ----------
    subset_ : ndarray
        The indices of the selected columns.
    score_ : float
        An estimator's score here is too hopeful, as the search chose by it.
    history_ : dict
        For each size, the best ``{"subset": columns, "score": value}`` that was seen.
    n_evaluations_ : int
    is_optimal_ : bool
        No subset of a permitted size scores higher.
    support_, discrete_features_ : ndarray of bool
    task_ : str"""

SIZE_RANGE = Rule(
    lambda value: isinstance(value, tuple | list) and len(value) == 2, "a (min, max) pair"
)


class Problem(NamedTuple):
    table: Table  # all of X
    items: Groups  # its columns that take part, by item
    data: Dataset  # without the excluded columns
    forced: Subset
    began: float


class SearchSelector(Selector):
    _rules = {
        **folds.RULES,
        **dict.fromkeys(["include", "exclude", "feature_groups"], NONE | LIST),
        "max_evaluations": NONE | integer(2),
        "max_time": NONE | POSITIVE,
    }
    _shared_doc = SHARED_DOC
    _takes_sparse = True

    n_features_to_select: Any
    include: Any
    exclude: Any
    feature_groups: Any
    max_evaluations: int | None
    max_time: float | None
    task: str
    random_state: Any

    def _read_problem(self, X: Any, y: Any, groups: Any, criterion: Any) -> Problem:
        began, X = time.perf_counter(), as_container(X)
        table = self._start_fit(X)
        target, p = read_target_for(criterion, y, table.shape[0], self.task), table.shape[1]

        items, forced = self._read_items(table)
        data = Dataset(table, target, items, Workers(self._workers.n_jobs), X, groups)
        # Excluded columns go before anything reads them, so their gaps or text do no harm.
        return Problem(
            table, items, data.narrowed() if len(items.members) < p else data, forced, began
        )

    def _read_items(self, table: Table) -> tuple[Groups, Subset]:
        """The columns or groups that take part, and which of them are forced in."""
        p = table.shape[1]
        if self.feature_groups is None and self.include is None and self.exclude is None:
            return Groups.singles(p), ()

        def columns_of(wanted: Any, param: str) -> np.ndarray:
            return find_columns(() if wanted is None else wanted, table.names, p, param)

        owners, grouped = np.arange(p), np.zeros(p, dtype=bool)
        for group in () if self.feature_groups is None else self.feature_groups:
            LIST.check("Each entry of feature_groups", group)
            columns = columns_of(group, "feature_groups")
            if grouped[columns].any():
                raise ValueError(
                    f"feature_groups has {table.describe(columns[grouped[columns]])} twice."
                )
            owners[columns], grouped[columns] = columns.min(initial=p), True
        owners = compact(owners)
        items = Groups.of_sizes(np.argsort(owners, kind="stable"), np.bincount(owners))
        forced, barred = (
            np.unique(owners[columns_of(getattr(self, name), name)])
            for name in ("include", "exclude")
        )
        if len(both := np.intersect1d(forced, barred)):
            raise ValueError(
                f"include and exclude both cover {table.describe(items.take(both).members)}."
            )
        if len(barred) == len(items):
            raise ValueError("exclude leaves no column.")
        items = items.take(np.setdiff1d(np.arange(len(items)), barred))
        return items, tuple((forced - np.searchsorted(barred, forced)).tolist())

    def _start_walk(self, problem: Problem, evaluator: Evaluator) -> Walk:
        forced, free = problem.forced, np.arange(len(problem.items))
        free = np.delete(free, forced) if forced else free
        total, wanted = len(forced) + len(free), self.n_features_to_select
        smallest, largest = max(len(forced), 1), total
        if wanted is not None and not isinstance(wanted, str):
            pair = wanted if SIZE_RANGE.allows(wanted) else (wanted, wanted)
            for end in pair:
                COUNT_OR_FRACTION.check("n_features_to_select", end)
            unit = (
                "feature(s)"
                if total == problem.table.shape[1]
                else "columns or groups to choose from"
            )
            low, largest = (resolve_count("n_features_to_select", end, total, unit) for end in pair)
            if largest < max(low, len(forced)):
                raise ValueError(
                    f"n_features_to_select={wanted} is out of order, or too few for include."
                )
            smallest = max(low, smallest)
        # One evaluation is held back, to score a subset if the budget runs out short of the size.
        budget = np.inf if self.max_evaluations is None else self.max_evaluations - 1
        return Walk(
            evaluator,
            forced,
            free,
            smallest,
            largest,
            self.random_state,
            budget,
            problem.began + (self.max_time or np.inf),
        )

    def _run(self, problem: Problem, walk: Walk, search: Callable[[], Any]) -> None:
        """Run a search, which may return its own choice, and store the result."""
        table, items, data, result = *problem[:3], None
        with progress_bar(self._workers.verbose, None, "subsets") as walk.advance:
            try:
                result = search()
            except OutOfBudget:
                message = "The search ran out of its budget, so this is the best subset so far."
                warn(message, ConvergenceWarning, stacklevel=3)
        result = result or walk.winner() or walk.make_do()
        if result[0] == -np.inf:
            raise ValueError(
                "Every subset scored NaN, so none can be chosen. Does scoring suit the folds? "
                "R^2 needs two rows in each, and ROC AUC both classes."
            )

        plain = len(items) == table.shape[1]  # each item is the column of its number

        def columns(subset: Subset) -> np.ndarray:
            return np.array(subset, np.intp) if plain else np.sort(items.take(subset).members)

        self.score_, self.subset_ = result[0], columns(result[1])
        self.history_: dict[int, Any] = {
            size: {"subset": columns(subset), "score": score}
            for size, (score, subset) in sorted(walk.best.items())
        }
        self.n_evaluations_ = walk.n_evaluations
        self.is_optimal_ = walk.proven and not walk.n_barred
        self.task_, self.discrete_features_ = data.target.task, table.nominal
        self._keep(table, self.subset_)

    def summary(self) -> Summary:
        """Return the selected columns first, each with the smallest best subset that holds it."""
        check_is_fitted(self)
        first_size = np.full(self.n_features_in_, np.inf)
        for size, entry in reversed(self.history_.items()):
            first_size[entry["subset"]] = size
        return self._summarise(np.lexsort((first_size, ~self.support_)), first_size=first_size)
