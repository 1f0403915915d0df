"""The subset-factor engine: keeps a factor in step with a search, and scores its neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from fastfs._core.limits import require_memory
from fastfs._engines.covariances import WHOLE_CELLS, Covariances
from fastfs._kernels.factor import Factor, score_subsets

Terms = tuple[np.ndarray, np.ndarray, np.ndarray]  # per subset: log dets, norms (M each) and rank
_NO_BLOCKS = np.empty(0)
_LAPACK_COLUMNS = 96
_REFRESH = 2000  # drops after which the factor is rebuilt, so that rounding cannot build up


@dataclass
class Groups:
    """Group g is ``members[starts[g]:starts[g + 1]]``. It may be empty."""

    members: np.ndarray
    starts: np.ndarray

    @classmethod
    def of_sizes(cls, members: Any, sizes: Any) -> Groups:
        starts = np.zeros(len(sizes) + 1, np.intp)
        np.add.accumulate(np.asarray(sizes, np.intp), out=starts[1:])
        return cls(np.asarray(members, np.intp), starts)

    @classmethod
    def singles(cls, count: int) -> Groups:
        return cls.of_singles(np.arange(count))

    @classmethod
    def of_singles(cls, members: np.ndarray) -> Groups:
        groups = cls(members, np.arange(len(members) + 1))
        groups.all_single = groups.at_most_single = True  # a search asks at every step
        return groups

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, group: Any) -> np.ndarray:
        return self.members[self.starts[group] : self.starts[group + 1]]

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> np.ndarray:
        """The group of each of the ``members``."""
        return np.arange(len(self)).repeat(self.sizes)

    @cached_property
    def all_single(self) -> bool:
        return len(self.members) == len(self) and self.at_most_single

    @cached_property
    def at_most_single(self) -> bool:
        return not np.count_nonzero(self.sizes > 1)

    def take(self, groups: Any) -> Groups:
        groups = np.asarray(groups, np.intp)
        if self.all_single:
            return Groups.of_singles(self.members[groups])
        sizes, starts = self.sizes[groups], np.zeros(len(groups) + 1, np.intp)
        np.add.accumulate(sizes, out=starts[1:])
        if self.at_most_single:  # constant columns leave such empty groups
            taken = Groups(self.members[self.starts[groups].repeat(sizes)], starts)
            taken.at_most_single = True
            return taken
        shifts = (self.starts[groups] - starts[:-1]).repeat(sizes)
        return Groups(self.members[shifts + np.arange(len(shifts))], starts)

    def of(self, outer: Groups) -> Groups:
        """For each of the outer groups, whose members are our groups, all their members."""
        inner = self.take(outer.members)
        if outer.all_single:
            return inner
        return Groups(inner.members, inner.starts[outer.starts])


class SubsetFactor:
    """Matrices A = ``mix`` @ the source's covariances, with right-hand sides B of (M, p, r).

    All gain ``ridge`` on their diagonal, and the first also ``first_gains @ first_gains.T``.
    """

    def __init__(
        self,
        source: Covariances,
        mix: np.ndarray,
        B: np.ndarray,
        ridge: Any = 0.0,
        first_gains: Any = None,
    ) -> None:
        self.source, self.mix, self.B = source, mix, np.ascontiguousarray(B)
        self.ridge = np.full(B.shape[1], ridge, float)
        self.diagonals = mix @ source.diagonals + self.ridge
        self.gains = np.empty((B.shape[1], 0)) if first_gains is None else first_gains
        if self.gains.size:
            self.diagonals[0] += (self.gains**2).sum(axis=1)
        self._blocks: dict[bytes, np.ndarray] = {}
        self._clear()

    def _clear(self) -> None:
        self.factor = Factor(self.diagonals, self.B)
        self.slots: list[int] = []
        self.idle: set[int] = set()  # chosen, but redundant
        self._capacity = self._n_drops = 0

    @cached_property
    def _whole(self) -> np.ndarray:
        return self.block(np.arange(self.B.shape[1]))

    def block(self, columns: np.ndarray) -> np.ndarray:
        size = len(columns)
        require_memory(
            24 * len(self.mix) * size * size,
            f"Scoring {size:,} columns at once",
            "Filter them first.",
        )
        block = self.mix @ self.source.block(columns).reshape(self.mix.shape[1], size * size)
        block[:, :: size + 1] += self.ridge[columns]
        if self.gains.size:
            block[0] += (self.gains[columns] @ self.gains[columns].T).ravel()
        return block.reshape(len(self.mix), size, size)

    def move_to(self, columns: np.ndarray) -> None:
        """Update the factor to these columns."""
        wanted = set(columns.tolist())
        leaving = [j for j in self.slots if j not in wanted]
        if leaving and (
            self.factor.floored
            or self._n_drops > _REFRESH
            or 2 * len(leaving) > len(self.slots) + 4
        ):
            self._clear()
            leaving = []
        for j in leaving:
            slot = self.slots.index(j)
            self.factor.drop(slot)
            self.slots[slot] = self.slots[-1]
            self.slots.pop()
        self._n_drops += len(leaving)
        self.idle = set() if leaving else self.idle & wanted
        entering = sorted(wanted.difference(self.slots, self.idle))
        self.source.expect(entering)
        for j in entering:
            if self.factor.is_redundant(j):
                self.idle.add(j)
                continue
            if len(self.slots) == self._capacity:
                self._reserve(min(max(2 * self._capacity, 16), self.B.shape[1]))
            covariances = self.mix.dot(self.source.column(j))
            if self.gains.size:
                covariances[0] += self.gains @ self.gains[j]
            self.factor.add(j, covariances)
            self.slots.append(j)

    def _reserve(self, capacity: int) -> None:
        M, p, r = self.B.shape
        way_out = "Select fewer columns, or search forward."
        require_memory(
            12 * M * capacity * (p + r + capacity), f"A factor of {capacity:,} columns", way_out
        )
        self.factor.reserve(capacity)
        self._capacity = capacity

    def basis(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The basis rows' covariances with all columns, right-hand sides and slot coefficients."""
        _, p, r = self.B.shape
        rows = np.asarray(self.factor.basis)[:, : len(self.slots)]
        return rows[..., :p], rows[..., p : p + r], rows[..., p + r : p + r + len(self.slots)]

    def additions(self, columns: np.ndarray, candidates: Groups) -> Terms:
        self.move_to(columns)
        blocks = [_NO_BLOCKS]
        for group in () if candidates.at_most_single else (candidates.sizes > 1).nonzero()[0]:
            key = candidates[group].tobytes()
            if key not in self._blocks:
                self._blocks[key] = self.block(candidates[group]).ravel()
            blocks.append(self._blocks[key])
        joined = np.concatenate(blocks) if len(blocks) > 1 else _NO_BLOCKS
        return self.factor.score_additions(candidates.members, candidates.starts, joined)

    def removals(self, columns: np.ndarray, candidates: Groups) -> Terms:
        self.move_to(columns)
        slot_of = np.full(self.B.shape[1], -1)
        slot_of[self.slots] = np.arange(len(self.slots))
        slots = slot_of[candidates.members]
        if not self.idle:
            return self.factor.score_removals(slots, candidates.starts)
        starts = np.append(0, np.cumsum(slots >= 0))[candidates.starts]
        terms = self.factor.score_removals(slots[slots >= 0], starts)
        # A redundant column may stand in for one that it is made of. Those cases are tried out.
        covariances, _, coefficients = self.basis()
        made_of = np.einsum("as,aj->sj", coefficients[0], covariances[0][:, sorted(self.idle)])
        replaceable = np.append((abs(made_of) > 1e-6).any(axis=1), False)[slots]
        unchanged = self.factor.score()
        for group in np.unique(
            np.searchsorted(candidates.starts, np.flatnonzero(replaceable), "right") - 1
        ):
            if candidates.sizes[group] > 1:
                self.move_to(np.setdiff1d(columns, candidates[group]))
            for term, value in zip(
                terms,
                unchanged if candidates.sizes[group] == 1 else self.factor.score(),
                strict=True,
            ):
                term[group] = value[0]
        return terms

    def subsets(self, subsets: Groups) -> Terms:
        """Score unrelated subsets from scratch."""
        fits = self.diagonals.size * self.B.shape[1] <= WHOLE_CELLS
        if subsets.sizes.max() <= _LAPACK_COLUMNS and fits and self.source.whole is not None:
            return score_subsets(self._whole, self.B, subsets.members, subsets.starts)
        parts = [self._afresh(subsets[s]) for s in range(len(subsets))]
        return tuple(np.concatenate(term) for term in zip(*parts, strict=True))  # type: ignore[return-value]

    def _afresh(self, columns: np.ndarray) -> Terms:
        A, B = self.block(columns), np.ascontiguousarray(self.B[:, columns])
        if len(columns) > _LAPACK_COLUMNS:
            factors = [linalg.lapack.dpotrf(matrix, lower=True) for matrix in A]
            if all(info == 0 and L.diagonal().min() > 1e-5 for L, info in factors):
                log_dets = [2 * np.log(L.diagonal()).sum() for L, _ in factors]
                norms = [
                    np.sum(linalg.solve_triangular(L, b, lower=True) ** 2)
                    for (L, _), b in zip(factors, B, strict=True)
                ]
                return np.array([log_dets]), np.array([norms]), np.array([float(len(columns))])
        return score_subsets(A, B, np.arange(len(columns)), np.array([0, len(columns)]))
