"""Distances between Gaussian classes, with one value for each pair of classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from fastfs._core.limits import require_memory
from fastfs._engines.subset_factor import Groups, SubsetFactor
from fastfs._kernels import chernoff
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._factored import Factored, Scaled
from fastfs.criteria._protocol import Evaluator


class Gaussians:
    """The classes' means and unbiased covariances over the numeric columns."""

    def __init__(self, data: Dataset) -> None:
        self.scaled = scaled = Scaled.of(data.table, data.classes, True, data.workers)
        found = scaled.found
        variances = scaled.source.diagonals
        flat = (variances < 1e-11) & (variances.sum(axis=0) >= 1e-11) & (found.weights > 1)[:, None]
        # A Gaussian would set a class infinitely far apart for lacking one rare flag. Where that
        # happens, flags and genotypes are better served by their cell frequencies.
        self.nominal = data.table.nominal
        if (flat.any(axis=0) & ~self.nominal).any() and not data.table.is_lazy:
            self.nominal = self.nominal | (data.profile.nominal & (variances.sum(axis=0) >= 1e-11))
        self.items = scaled.varying(data.only(~self.nominal))
        self.first, self.second = np.triu_indices(len(scaled.found.weights), 1)
        require_memory(
            32 * len(self.first) * len(scaled.scale),
            "Comparing all pairs of classes",
            "Use criterion='fisher'.",
        )
        self.gaps = (
            scaled.found.means[self.first] - scaled.found.means[self.second]
        ) * scaled.scale
        self.ridge = scaled.ridge(self.items.members)
        # A class with too few rows, or no spread in some column, borrows one row's worth of the
        # pooled covariance. Unlike a ridge, that keeps a redundant column worthless.
        dof = scaled.found.weights - 1
        short = {d: scaled.rank_exceeds(d, self.items.members) or d == 0 for d in set(dof)}
        borrowed = np.array([short[d] for d in dof]) | flat[:, self.items.members].any(axis=1)
        borrowed = borrowed.astype(np.float64)
        self.mix = (np.eye(len(dof)) + borrowed[:, None] / max(dof.sum(), 1)) / (dof + borrowed)[
            :, None
        ]

    def chernoff(self, s: float) -> Evaluator:
        first, second, n_classes = self.first, self.second, len(self.mix)
        mix = np.vstack([self.mix, (1 - s) * self.mix[first] + s * self.mix[second]])
        sides = np.vstack([np.zeros((n_classes, self.gaps.shape[1])), self.gaps])[..., None]

        def combine(log_dets: Any, norms: Any, ranks: Any) -> np.ndarray:
            ends = (1 - s) * log_dets[:, first] + s * log_dets[:, second]
            return (s * (1 - s) * norms[:, n_classes:] + log_dets[:, n_classes:] - ends) / 2

        return Factored(
            SubsetFactor(self.scaled.source, mix, sides, self.ridge), self.items, combine
        )

    def divergence(self) -> Evaluator:
        """The mean over pairs at once: the sum of P_i tr(C_i^-1 B_i), less a constant per column.

        B_i is the sum over j of P_j (C_j + the gap's outer product), held as a factor.
        """
        found, source = self.scaled.found, self.scaled.source
        priors, (n, p) = found.priors, source.Z.shape
        require_memory(
            24 * len(priors) * p * min(n, p), "The divergence", "Use criterion='bhattacharyya'."
        )
        shares = priors @ self.mix
        if p <= n:
            mixture = np.tensordot(shares, source.block(np.arange(p)), 1) + self.ridge * np.eye(p)
            factor, order, rank, _ = linalg.lapack.dpstrf(mixture, tol=1e-14, lower=True)
            common = np.tril(factor)[np.argsort(order), :rank]
        else:
            common = source.Z.columns(slice(None)).T * np.sqrt(shares)[source.Z.codes]
        sides = [
            np.hstack([common, ((found.means - mean) * self.scaled.scale).T * np.sqrt(priors)])
            for mean in found.means
        ]

        def combine(log_dets: Any, norms: Any, ranks: Any) -> np.ndarray:
            return ((norms @ priors - ranks) / (1 - priors @ priors))[:, None]

        evaluator = Factored(
            SubsetFactor(source, self.mix, np.array(sides), self.ridge), self.items, combine
        )
        evaluator.monotone = p <= n or not self.ridge  # the rows, as a factor, lack the ridge
        return evaluator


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

    def _bases(self, columns: np.ndarray) -> Any:
        """For each pair: its classes, their gap, the change of basis and the diagonal form."""
        blocks, g = self.matrices.block(columns), self.gaussians
        for i, j, gap in zip(g.first, g.second, g.gaps, strict=True):
            values, vectors = np.linalg.eigh((blocks[i] + blocks[j]) / 2)
            needed = values + (gap[columns] @ vectors) ** 2 > 1e-11
            turn = vectors[:, needed] / np.sqrt(np.maximum(values[needed], chernoff.FLOOR))
            turn = turn @ np.linalg.eigh(turn.T @ (blocks[i] - blocks[j]) @ turn)[1]
            variances = (
                np.maximum(
                    (blocks[c] @ turn * turn).sum(axis=0),
                    chernoff.FLOOR * (turn * turn).sum(axis=0),
                )
                for c in (i, j)
            )
            yield i, j, gap, turn, chernoff.Basis(*variances, gap[columns] @ turn)  # type: ignore[call-arg]

    @staticmethod
    def _maximise(basis: Any, U: Any, V: Any, own: Any, sign: int) -> np.ndarray:
        out = np.empty(len(U))
        chernoff.maximise(basis, *map(np.ascontiguousarray, (U, V, own)), sign, out)
        return out

    def _unchanged(self, basis: Any) -> float:
        blank = np.zeros((1, len(basis.gap) + 3))
        return self._maximise(basis, blank, blank, blank, 0)[0]

    def score_many(self, subsets: Groups) -> np.ndarray:
        columns = self.items.of(subsets)
        return np.array(
            [
                [self._unchanged(pair[-1]) for pair in self._bases(columns[s])]
                for s in range(len(columns))
            ]
        )

    def score_additions(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        columns, added = self.items.take(subset).members, self.items.take(candidates)
        if added.sizes.max() > 1:
            return super().score_additions(subset, candidates)
        source, new = self.matrices.source, added.members
        source.expect(columns.tolist())
        cross = np.array([self.matrices.mix @ source.column(j)[:, new] for j in columns])
        cross = cross.reshape(len(columns), len(self.matrices.mix), len(new))
        scores = np.empty((len(candidates), len(self.gaussians.gaps)))
        for pair, (i, j, gap, turn, basis) in enumerate(self._bases(columns)):
            U, V = cross[:, i].T @ turn, cross[:, j].T @ turn
            own = np.column_stack(
                [self.matrices.diagonals[i, new], self.matrices.diagonals[j, new], gap[new]]
            )
            scores[:, pair] = self._unchanged(basis)
            weights = (U + V) / (basis.first + basis.second)
            left = (own[:, 0] + own[:, 1] - (weights * (U + V)).sum(axis=1)) / 2 + (
                own[:, 2] - weights @ basis.gap
            ) ** 2
            useful = left > 1e-11
            scores[np.flatnonzero(added.sizes)[useful], pair] = self._maximise(
                basis, U[useful], V[useful], own[useful], 1
            )
        return scores

    def score_removals(self, subset: Sequence[int], candidates: np.ndarray) -> np.ndarray:
        columns, dropped = self.items.take(subset).members, self.items.take(candidates)
        pairs = list(self._bases(columns))
        if dropped.sizes.max() > 1 or any(turn.shape[1] < len(columns) for *_, turn, _ in pairs):
            return super().score_removals(subset, candidates)
        order = np.argsort(columns)
        places = order[np.searchsorted(columns, dropped.members, sorter=order)]
        scores = np.empty((len(candidates), len(pairs)))
        for pair, (*_, turn, basis) in enumerate(pairs):
            scores[:, pair] = self._unchanged(basis)
            scores[dropped.sizes > 0, pair] = self._maximise(
                basis, turn[places], turn[places], turn[places], -1
            )
        return scores
