"""Four of scikit-learn's models, refitted on one fold for many subsets at once.

Outputs have shape (subsets, test rows, classes or 1). NaN marks a subset on which the model
cannot be reproduced exactly.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import linalg, sparse, special

from fastfs._core.arrays import aligned
from fastfs._core.table import read_table
from fastfs._core.threads import Workers, spans
from fastfs._engines.moments import moments
from fastfs._engines.neighbours import Index
from fastfs._engines.points import dense
from fastfs._engines.subset_factor import Groups, SubsetFactor
from fastfs._kernels import fold_models as kernels
from fastfs.criteria._factored import Scaled

_WIDE, _WIDE_TERMS = 48, 1e7  # columns and terms from which packing tiles pays
_SCANNED_CELLS = 1 << 22
_LEAST_PIVOT = 1e-6  # near singularity, each solver truncates in its own way
_EXACT = 1e-12  # spreads of a column; a dependence that leaves no more is taken as exact


class FoldModel(ABC):
    cost = 1e4  # rough nanoseconds for one subset

    @abstractmethod
    def added(self, base: np.ndarray, groups: Groups) -> np.ndarray:
        """Outputs with each group of columns added to the base."""

    def removed(self, columns: np.ndarray, groups: Groups) -> np.ndarray:
        """Outputs with each group left out. Runs of groups share a base, and nothing cancels."""
        outputs = []
        for run in spans(len(groups), np.sqrt(len(columns)) + 1):
            inside = np.arange(run.start, run.stop)
            others = np.broadcast_to(inside, (len(inside),) * 2)[~np.eye(len(inside), dtype=bool)]
            rest = groups.of(Groups.of_sizes(others, [len(inside) - 1] * len(inside)))
            outputs.append(self.added(np.setdiff1d(columns, groups.take(inside).members), rest))
        return np.concatenate(outputs)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return np.exp(outputs - special.logsumexp(outputs, axis=2, keepdims=True))

    def ranking(self, outputs: np.ndarray) -> np.ndarray:
        """What ROC AUC ranks two classes by."""
        return self.probabilities(outputs)[..., 1]


class NeighbourModel(FoldModel):
    """Subsets are scanned on top of their shared base, or if wide and Euclidean, searched alone."""

    def __init__(
        self, train: Any, y: Any, test: Any, n_classes: int, workers: Workers, *options: Any
    ) -> None:
        self.sides = [X.tocsc() if sparse.issparse(X) else X.T.copy().T for X in (train, test)]
        self.votes = (y, np.ones(len(y))) if n_classes else (np.zeros(len(y), np.intp), y)
        self.k, self.squared, self.by_distance = self.options = options
        self.n_outputs, self.workers = max(n_classes, 1), workers
        self.cost = test.shape[0] * (100 + 0.1 * len(y))

    def added(self, base: np.ndarray, groups: Groups) -> np.ndarray:
        n, n_test = (X.shape[0] for X in self.sides)
        out = np.zeros((len(groups), n_test, self.n_outputs))
        scanned = groups.sizes + len(base) / len(groups)
        wide = self.squared & (scanned * n * n_test > _WIDE_TERMS) & (scanned > _WIDE)
        if sparse.issparse(self.sides[0]):  # a scan makes its columns dense
            wide |= (groups.sizes + len(base)) * n > _SCANNED_CELLS
        for g in np.flatnonzero(wide):
            self._search(np.concatenate([base, groups[g]]), out[g])
        narrow = np.flatnonzero(~wide)
        for some in spans(len(narrow), _SCANNED_CELLS // (n * groups.sizes[narrow].max(initial=1))):
            out[narrow[some]] = self._scan(base, groups.take(narrow[some]))
        return out

    def _scan(self, base: np.ndarray, groups: Groups) -> np.ndarray:
        used, places = np.unique(np.concatenate([base, groups.members]), return_inverse=True)
        train, test = (dense(X[:, used].T) for X in self.sides)
        n_test, n_padded = test.shape[1], train.shape[1] + -train.shape[1] % kernels.STEP
        columns = aligned((len(used), n_padded), np.float64)
        columns[:, : train.shape[1]] = train
        model = kernels.Neighbours(columns, np.ascontiguousarray(test), *self.votes, *self.options)
        subsets = places[: len(base)], places[len(base) :], groups.starts
        out = np.zeros((len(groups), n_test, self.n_outputs))

        def predict(rows: slice) -> None:
            buffers = (
                aligned((3, n_padded + kernels.STEP), np.float64),
                np.empty(self.k + 1, np.int64),
            )
            kernels.neighbour_outputs(model, *subsets, rows.start, rows.stop, *buffers, out)

        cost = self.cost * (len(groups) + len(places) / 2)
        self.workers.run(predict, spans(n_test, n_test / (4 + cost / 1e7) + 1), cost)
        return out

    def _search(self, columns: np.ndarray, out: np.ndarray) -> None:
        train, test = (X[:, columns] for X in self.sides)
        test = test.tocsr() if sparse.issparse(test) else test
        rows, distances = Index(train, self.workers, self.by_distance).query(test, self.k)
        model = kernels.Neighbours(out[:0], out[:0], *self.votes, *self.options)
        kernels.votes_of(model, rows, distances**2, out)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        return outputs


class BayesModel(FoldModel):
    def __init__(
        self, train: Any, y: Any, test: Any, n_classes: int, workers: Workers, smoothing: float
    ) -> None:
        found = moments(train, "diagonal", workers, y)
        tables = test, found.means, found.squares / found.weights[:, None]
        columns: Any = (np.array(table.T, np.float64, order="C") for table in tables)
        self.model = kernels.Bayes(*columns, smoothing * (found.within + found.between))  # type: ignore[call-arg]
        self.log_priors = np.log(found.priors)

    def added(self, base: np.ndarray, groups: Groups) -> np.ndarray:
        out = np.empty((len(groups), len(self.log_priors), self.model.test.shape[1]))
        out[:] = self.log_priors[:, None]
        kernels.bayes_outputs(
            self.model, base, groups.members, groups.starts, np.zeros(out.shape[1:]), out
        )
        return out.transpose(0, 2, 1)


class LinearModel(FoldModel):
    """LDA, least squares or ridge. The test rows ride along as right-hand sides of the factor.

    Each vector z of the factor's basis adds z_row * z_c to a row's output for class c, less
    z_c^2 / 2 in LDA. So one column more, or one fewer, is one such term. Unless the solver
    ``truncates``, rounding decides its answer on dependent columns.
    """

    def __init__(
        self,
        train: Any,
        y: Any,
        test: Any,
        n_classes: int,
        workers: Workers,
        alpha: float,
        lost_dof: int,
        cutoff: float,
        truncates: bool,
    ) -> None:
        scaled = Scaled.of(read_table(train), y if n_classes else None, False, workers)
        n = len(train)
        found, self.scale, self.discriminates = scaled.found, scaled.scale, n_classes > 0
        if n_classes:
            targets = ((found.means - found.mean) * scaled.scale).T
            self.offsets = np.log(found.priors)
        else:
            self.offsets = np.array([y.mean()])
            targets = scaled.source.Z.transposed_times((y - y.mean())[:, None] / n)
        sides = np.hstack([targets, ((test - found.mean) * scaled.scale).T])
        self.factor = SubsetFactor(
            scaled.source,
            np.array([[1 / (n - lost_dof)]]),
            sides[None],
            alpha / n * scaled.scale**2,
        )
        # Least squares also ignores columns whose units are tiny beside the others'.
        total = np.sum(scaled.scale[scaled.scale > 0] ** -2)
        self.least = np.maximum(_LEAST_PIVOT, 10 * cutoff**2 * total * scaled.scale**2)
        self.truncates, self.rounding = truncates, np.full(sides.shape[1], _EXACT)
        self.rounding[0] *= 1 if n_classes else y.std()
        self.varies = Groups.of_sizes(np.flatnonzero(scaled.scale), scaled.scale > 0)

    def _outputs(self, Z: np.ndarray) -> np.ndarray:
        targets, rows = Z[:, : len(self.offsets)], Z[:, len(self.offsets) :]
        return rows.T @ targets + self.offsets - self.discriminates * (targets**2).sum(axis=0) / 2

    def _one_term_each(self, Z: np.ndarray) -> np.ndarray:
        targets, rows = Z[:, : len(self.offsets), None], Z[:, None, len(self.offsets) :]
        return ((rows - self.discriminates * targets / 2) * targets).transpose(0, 2, 1)

    def _move_to(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        self.factor.move_to(self.varies.take(columns).members)
        _, (sides,), (coefficients,) = self.factor.basis()
        pivots = 1 / (coefficients**2).sum(axis=0)
        regular = not self.factor.idle and (pivots > self.least[self.factor.slots]).all()
        return (sides, coefficients) if regular else None

    def _afresh(self, columns: np.ndarray) -> np.ndarray:
        """A column that the others fix exactly, in the test rows too, changes no output."""
        if not len(columns := self.varies.take(columns).members):
            return self._outputs(self.factor.B[0, :0])
        block = self.factor.block(columns)[0]
        L, order, rank, _ = linalg.lapack.dpstrf(block, _LEAST_PIVOT, lower=True)
        kept, rest = np.split(columns[order - 1], [rank])
        decided = rank and (self.truncates or not len(rest))
        if decided and (L.diagonal()[:rank] ** 2 >= self.least[kept]).all():
            Z = np.linalg.inv(np.tril(L[:rank, :rank])) @ self.factor.B[0, kept]
            if (abs(self.factor.B[0, rest] - L[rank:, :rank] @ Z) <= self.rounding).all():
                return self._outputs(Z)
        return self._outputs(self.factor.B[0, :0]) * np.nan

    def added(self, base: np.ndarray, groups: Groups) -> np.ndarray:
        state = self._move_to(base) if groups.all_single else None
        if state is None:
            return np.array(
                [self._afresh(np.concatenate([base, groups[g]])) for g in range(len(groups))]
            )
        variances = np.asarray(self.factor.factor.variances)[0, groups.members]
        variances = np.where(
            self.scale[groups.members] > 0,
            np.where(variances > self.least[groups.members], variances, np.nan),
            np.inf,
        )
        terms = self._one_term_each(
            np.asarray(self.factor.factor.sides)[0, groups.members] / np.sqrt(variances)[:, None]
        )
        terms += self._outputs(state[0])
        for g in np.isnan(variances).nonzero()[0]:
            terms[g] = self._afresh(np.append(base, groups.members[g]))
        return terms

    def removed(self, columns: np.ndarray, groups: Groups) -> np.ndarray:
        state = self._move_to(columns) if groups.all_single else None
        if state is None:
            return super().removed(columns, groups)
        sides, coefficients = state
        vectors = np.zeros((len(self.scale), len(sides)))
        vectors[self.factor.slots] = (coefficients / np.linalg.norm(coefficients, axis=0)).T
        return self._outputs(sides) - self._one_term_each(vectors[groups.members] @ sides)

    def ranking(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[..., 1] - outputs[..., 0]
