"""Distances between Gaussian classes, with one value for each pair of classes."""

from typing import Any

import numpy as np
from scipy import linalg

from fastfs._core.limits import require_memory
from fastfs._engines.subset_factor import SubsetFactor
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._factored import Factored, Scaled
from fastfs.criteria._protocol import Evaluator


class Gaussians:
    """The classes' means and unbiased covariances over the numeric columns."""

    def __init__(self, data: Dataset) -> None:
        self.workers = data.workers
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
