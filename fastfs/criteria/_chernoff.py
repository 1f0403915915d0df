"""The Chernoff distance at its best exponent, with one value for each pair of classes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastfs._core.threads import spans
from fastfs._engines.subset_factor import Groups, SubsetFactor
from fastfs._kernels import chernoff
from fastfs.criteria._gaussian import Gaussians
from fastfs.criteria._protocol import Evaluator

_TASK_COST = 1e7  # nanoseconds
_APART = 10  # beyond the eigenvalues of a whitened difference, which lie within 2 of zero


class _Pairs(NamedTuple):
    """A stack of pairs of classes. Each has a basis in which both covariances are diagonal."""

    first: np.ndarray
    second: np.ndarray
    gaps: np.ndarray  # over all the columns
    turns: np.ndarray  # from the chosen columns to the basis; zero along redundant directions
    bases: chernoff.Basis

    def maximise(self, U: Any, V: Any, own: Any, sign: int) -> np.ndarray:
        out = np.empty(U.shape[:2])
        chernoff.maximise(self.bases, *map(np.ascontiguousarray, (U, V, own)), sign, out)
        return out

    def unchanged(self) -> np.ndarray:
        blank = np.zeros((len(self.first), 1, self.turns.shape[1] + 3))
        return self.maximise(blank, blank, blank, 0)


class BestChernoff(Evaluator):
    """One eigendecomposition for each pair of classes serves all the candidates and every s."""

    monotone = True

    def __init__(self, gaussians: Gaussians) -> None:
        self.gaussians, self.items = gaussians, gaussians.items
        no_sides = np.zeros((len(gaussians.mix), gaussians.gaps.shape[1], 1))
        self.matrices = SubsetFactor(
            gaussians.scaled.source, gaussians.mix, no_sides, gaussians.ridge
        )
        self.cost = 1e5 * len(gaussians.gaps)

    def _pairs(self, columns: np.ndarray, blocks: np.ndarray, some: slice) -> _Pairs:
        g, m = self.gaussians, len(columns)
        A, B, gaps = blocks[g.first[some]], blocks[g.second[some]], g.gaps[some][:, None, columns]
        values, vectors = np.linalg.eigh((A + B) / 2)
        needed = values + (gaps @ vectors)[:, 0] ** 2 > 1e-11
        turns = vectors * (needed / np.sqrt(np.maximum(values, chernoff.FLOOR)))[:, None]
        # Redundant directions are set apart, and so come last in the next basis.
        contrast = turns.mT @ (A - B) @ turns + _APART * ~needed[:, None] * np.eye(m)
        needed = np.arange(m) < needed.sum(axis=1, keepdims=True)
        turns = turns @ (np.linalg.eigh(contrast)[1] * needed[:, None])
        least = chernoff.FLOOR * (turns * turns).sum(axis=1) + ~needed
        first, second = (np.maximum((C @ turns * turns).sum(axis=1), least) for C in (A, B))
        bases = chernoff.Basis(first, second, np.ascontiguousarray((gaps @ turns)[:, 0]))
        return _Pairs(g.first[some], g.second[some], g.gaps[some], turns, bases)

    def _over_pairs(
        self, columns: np.ndarray, n_candidates: int, score: Callable[[_Pairs], np.ndarray]
    ) -> np.ndarray:
        """``score`` gives a row for each pair, and this a column."""
        blocks, n_pairs, m = self.matrices.block(columns), len(self.gaussians.gaps), len(columns)
        each = 300 * m * m + n_candidates * (500 + 50 * m)
        parts = self.gaussians.workers.map(
            lambda some: score(self._pairs(columns, blocks, some)),
            spans(n_pairs, _TASK_COST / each),
            n_pairs * each * (n_pairs * each > _TASK_COST),
            blas=True,
        )
        return np.concatenate(parts).T

    def score_many(self, subsets: Groups) -> np.ndarray:
        columns = self.items.of(subsets)
        return np.concatenate(
            [self._over_pairs(columns[s], 1, _Pairs.unchanged) for s in range(len(columns))]
        )

    def score_additions(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        columns, added = self.items.take(subset).members, self.items.take(candidates)
        if not added.at_most_single:
            return super().score_additions(subset, candidates)
        source, mix, new = self.matrices.source, self.matrices.mix, added.members
        source.expect(columns.tolist())
        variances = self.matrices.diagonals[:, new]
        cross = np.empty((len(mix), len(new), len(columns)))
        for place, j in enumerate(columns):
            cross[..., place] = mix @ source.column(j)[:, new]

        def score(pairs: _Pairs) -> np.ndarray:
            U, V = cross[pairs.first] @ pairs.turns, cross[pairs.second] @ pairs.turns
            own = np.stack([variances[pairs.first], variances[pairs.second], pairs.gaps[:, new]], 2)
            scores = pairs.unchanged().repeat(len(candidates), axis=1)
            scores[:, added.sizes > 0] = pairs.maximise(U, V, own, 1)
            return scores

        return self._over_pairs(columns, len(candidates), score)

    def score_removals(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        columns, dropped = self.items.take(subset).members, self.items.take(candidates)
        if not dropped.at_most_single:
            return super().score_removals(subset, candidates)
        order = np.argsort(columns)
        places = order[np.searchsorted(columns, dropped.members, sorter=order)]

        def score(pairs: _Pairs) -> np.ndarray:
            scores, rows = pairs.unchanged().repeat(len(candidates), axis=1), pairs.turns[:, places]
            scores[:, dropped.sizes > 0] = pairs.maximise(rows, rows, rows, -1)
            scores[(np.count_nonzero(pairs.turns, axis=1) == 0).any(axis=1)] = np.nan
            return scores

        scores = self._over_pairs(columns, len(candidates), score)
        # A redundant column may stand in for the one that goes, so those subsets are tried out.
        return super().score_removals(subset, candidates) if np.isnan(scores).any() else scores
