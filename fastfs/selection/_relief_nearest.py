"""Scores from each row's k nearest neighbours, for a table in memory or in chunks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastfs._core.chunks import CHUNK_CELLS
from fastfs._core.progress import progress_bar
from fastfs._core.table import Table
from fastfs._core.target import Target
from fastfs._core.threads import Workers, spans
from fastfs._engines.columns import Profile
from fastfs._engines.neighbour_diffs import ColumnDiffs, in_pieces
from fastfs._engines.pair_space import DenseSpace
from fastfs._engines.pair_tiles import Nearest, nearest_by_group
from fastfs._engines.shortlist import Rows, Shortlister, profile_chunks
from fastfs.selection._relief_base import Problem, ReliefBase, blank_columns
from fastfs.selection._relief_gaps import choose_gap_diff, neighbour_pairs, weigh_pairs

_STREAMED_CELLS = 1 << 25  # a larger table is not packed whole for a sample of targets


class NearestRelief(ReliefBase):
    _takes_chunks = True

    n_neighbors: int

    def _score_table(self, table: Table, y: Target, targets: Any) -> tuple[np.ndarray, Profile]:
        if _is_streamed(table, targets):
            return self._score_chunks(table, y, targets)
        problem, profile = self._prepare(table, y, targets)
        return self._score_problem(problem, y, self._workers), profile

    def _prepare(self, table: Table, y: Target, targets: Any) -> tuple[Problem, Profile]:
        problem, profile = super()._prepare(table, y, targets)
        n, workers = table.shape[0], Workers(self._workers.n_jobs)

        def trial(ids: np.ndarray, k: int) -> Iterator[Any]:
            for found in nearest_by_group(problem.space, np.zeros(n, np.intp), k, workers, ids):
                yield found, problem.diffs

        gaps = problem.space.gaps if isinstance(problem.space, DenseSpace) else None
        if gap_diff := choose_gap_diff(profile, n, trial, self._n_in_all(y), gaps):
            problem = replace(problem, space=replace(problem.space, gap_diff=gap_diff))
        return problem, profile

    def _n_in_all(self, y: Target) -> int:
        return self.n_neighbors * max(y.n_classes, 1)

    def _score_problem(self, problem: Problem, y: Target, workers: Workers) -> np.ndarray:
        groups, sums = _start_sums(y, len(problem.n_scored))
        for found in nearest_by_group(
            problem.space, groups, self.n_neighbors, workers, problem.targets
        ):
            sums.add(found, y.values, problem.diffs)
        return sums.scores(problem.n_scored)

    def _score_shuffles(self, X: Any, y: Any, orders: np.ndarray) -> np.ndarray | None:
        """Scores for many orders of y, on a table prepared once. None if it must be streamed."""
        table, target, targets = self._read_problem(X, y)
        if _is_streamed(table, targets):
            return None
        (problem, profile), quiet = (
            self._prepare(table, target, targets),
            Workers(self._workers.n_jobs),
        )
        # Threads share the shuffles of a small table, and each search of a large one.
        cost = table.shape[0] * (table.shape[0] * problem.space.pair_cost + 2000)
        scores = self._workers.map(
            lambda order: self._score_problem(
                problem, replace(target, values=target.values[order]), quiet
            ),
            list(orders),
            cost * len(orders) if 2e5 < cost < 2e7 else 0,
            label="shuffles",
        )
        return np.where(blank_columns(profile), 0.0, scores)

    def _score_chunks(self, table: Table, y: Target, targets: Any) -> tuple[np.ndarray, Profile]:
        (n, p), workers = table.shape, Workers(self._workers.n_jobs)
        profile = profile_chunks(table, Workers(1) if table.is_lazy else workers)

        def search(
            groups: Any, k: int, gap_diff: float, ids: Any, fewest: int = 64
        ) -> Iterator[Any]:
            """One pass over the table for each batch of targets. Only their neighbours are kept."""
            batches = spans(len(ids), max(CHUNK_CELLS // (p * k * (groups.max() + 1)), fewest))
            with progress_bar(self._workers.verbose, len(batches), "passes") as advance:
                for some in (ids[batch] for batch in batches):
                    own = Rows(some, groups[some], np.asarray(table.values[some]))
                    shortlister = Shortlister(profile, own, k, self._squared, workers, gap_diff)
                    rows = shortlister.around_targets(table.values, groups)
                    space = shortlister.space(rows.values)
                    diffs = ColumnDiffs(space, p, workers)
                    places = np.searchsorted(rows.ids, some)
                    for found in nearest_by_group(space, rows.groups, k, workers, places):
                        yield found, diffs, rows
                    advance()

        def trial(ids: np.ndarray, k: int) -> Iterator[Any]:  # in one batch
            return (step[:2] for step in search(np.zeros(n, np.intp), k, 0.0, ids, len(ids)))

        gap_diff = choose_gap_diff(profile, n, trial, self._n_in_all(y))
        groups, sums = _start_sums(y, p)
        n_scored = np.zeros(p)
        for found, diffs, rows in search(
            groups, self.n_neighbors, gap_diff, np.arange(n) if targets is None else targets
        ):
            sums.add(found, y.values[rows.ids], diffs)
            own = rows.values[found.targets]
            n_scored += (own == own).sum(axis=0)
        return sums.scores(np.maximum(n_scored, 1)), profile


def _is_streamed(table: Table, targets: Any) -> bool:
    large = targets is not None and not table.is_sparse and table.values.size > _STREAMED_CELLS
    return table.is_lazy or large


def _start_sums(y: Target, n_columns: int) -> tuple[np.ndarray, Any]:
    """The groups in which to look for neighbours, and empty sums."""
    if y.n_classes:
        return y.values, _ClassSums(y, n_columns)
    return np.zeros(len(y.values), np.intp), _QuantitySums(y, n_columns)


class _ClassSums:
    """Misses' diffs, weighted by P(class) / (1 - P(own class)), less hits' diffs."""

    def __init__(self, y: Target, n_columns: int) -> None:
        self.priors = np.bincount(y.values) / len(y.values)
        self.total = np.zeros(n_columns)

    def add(self, found: Nearest, y: np.ndarray, diffs: ColumnDiffs) -> None:
        targets, rows, counts = found
        own, places = y[targets], np.arange(len(targets))
        weights = self.priors[:, None] / (1 - self.priors[own])
        weights[own, places] = -1.0
        starts = np.arange(0, rows.size, rows.shape[2]).reshape(len(rows), -1)[:, : len(targets)]
        sets = in_pieces(
            np.concatenate([targets] * len(rows)),
            weights.ravel(),
            starts.ravel(),
            counts.ravel(),
            rows.ravel(),
        )
        self.total += diffs.weigh(sets, diffs.space.squared)[0]

    def scores(self, n_scored: np.ndarray) -> np.ndarray:
        return self.total / n_scored


class _QuantitySums:
    """P(the column differs | y differs) - P(the column differs | y is alike), among neighbours."""

    def __init__(self, y: Target, n_columns: int) -> None:
        self.range, self.totals = np.ptp(y.values), np.zeros((2, 2, n_columns))

    def add(self, found: Nearest, y: np.ndarray, diffs: ColumnDiffs) -> None:
        centres, members = neighbour_pairs(found)
        y_diffs = abs(y[centres] - y[members]) / self.range
        for total, weights in zip(self.totals, (y_diffs, 1 - y_diffs), strict=True):
            total += weigh_pairs(diffs, centres, members, weights)

    def scores(self, n_scored: np.ndarray) -> np.ndarray:
        sums, weights = self.totals[:, 0], self.totals[:, 1]
        unlike, alike = np.divide(sums, weights, out=np.zeros(sums.shape), where=weights > 1e-9)
        return unlike - alike
