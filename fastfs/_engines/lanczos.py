"""Block Lanczos with thick restarts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastfs._core.threads import serial_blas
from fastfs._engines.dense_eigen import dense_top, fix_signs
from fastfs._kernels.lanczos import Basis

Multiply = Callable[[np.ndarray], np.ndarray]


class Plan(NamedTuple):
    width: int
    capacity: int
    restarts: int
    step_cost: float = np.inf  # nanoseconds


class Pairs(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray
    allowed: np.ndarray  # each one's residual
    excess: float  # the largest ratio of a residual to that

    @property
    def converged(self) -> bool:
        return self.excess <= 1


class _TestSchedule:
    """When to test for convergence, which can take as long as many steps."""

    def __init__(self, k: int, plan: Plan) -> None:
        self.k, self.plan, least = k, plan, -(-k // plan.width)
        self.due = least + min(int(2 * self._cost(least)), least + 4)
        self.last_step, self.last_digits = 0, 0.0

    def _cost(self, step: int) -> float:
        """In steps."""
        size = min(step * self.plan.width, self.plan.capacity)
        return (1e5 + size * (250 * self.k + size * (20 + size / 25))) / self.plan.step_cost

    def missed(self, step: int, excess: float) -> None:
        """Wait for less than the present pace needs, as the pace tends to rise."""
        digits, cost = np.log10(excess), self._cost(step)
        pace = max((self.last_digits - digits) / (step - self.last_step), 0.25 if cost else 0.5)
        wait = min(digits / pace * (0.8 if cost > 2 else 0.5), step / 2 + cost)
        self.due = step + int(wait * (step > 2) + cost / 3 + 1)
        self.last_step, self.last_digits = step, digits


def lanczos(
    multiply: Multiply, n: int, k: int, tol: float, plan: Plan, start: Any = None, floor: float = 0
) -> Pairs:
    """It stops when each residual is below ``tol`` times its eigenvalue, or is lost in rounding.

    Eigenvalues below ``floor`` times the largest are left rough, for the caller to find again.
    """
    width, capacity, restarts, _ = plan
    random = np.random.default_rng(0)
    basis, projected = np.empty((capacity + width, n)), np.zeros((capacity, capacity))
    image = np.empty((width, n))
    basis[:width] = _orthonormal(
        random.standard_normal((width, n)) if start is None else start.T, basis[:0], random
    )
    grower, tests = Basis(basis, image, projected), _TestSchedule(k, plan)
    size = first = step = 0
    while True:
        block = slice(size, size + width)
        size, step = size + width, step + 1
        product = multiply(basis[block].T).T
        if step == 1:
            unit = float(abs(product).max()) or 1.0  # the images get squared
        np.divide(product, unit, out=image, dtype=float)
        with serial_blas():  # these products are too thin to share
            if not grower.extend(first, size):
                basis[size : size + width] = _orthonormal(image, basis[:size], random)
            first, full = block.start, size + width > capacity
            if not full and step < tests.due:
                continue
            kept = max(2 * width, k + (capacity - k) // 4) if full and restarts else k
            values, ritz = dense_top(projected[:size, :size], kept)
            scale = max(abs(values).max(), abs(projected[:size, :size]).max())
            residuals = np.linalg.norm(
                basis[size : size + width] @ image.T @ ritz[block, :k], axis=0
            )
            # A would make this block symmetric, so what is left samples the products' rounding.
            own = projected[block, block]
            rounding = max(0.05 * np.sqrt(n) * abs(own - own.T).max(), 1e-15 * scale, 1e-100)
            allowed = np.maximum(tol * abs(values[:k]), rounding)
            if floor:
                allowed[values[:k] < floor * values[0]] = scale
            excess = np.max(residuals / allowed)
            if excess <= 1 or (full and not restarts):
                break
            tests.missed(step, excess)
            if full:
                basis[:kept] = np.ascontiguousarray(ritz.T) @ basis[:size]
                basis[kept : kept + width] = basis[size : size + width]
                projected[:kept, :kept] = np.diag(values)
                size, first, restarts = kept, 0, restarts - 1
    vectors = fix_signs(basis[:size].T @ np.ascontiguousarray(ritz[:, :k]))
    return Pairs(unit * values[:k], vectors, unit * allowed, excess)


def _orthonormal(rows: np.ndarray, basis: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Orthonormal rows, orthogonal to ``basis``, that span what ``rows`` add to it."""
    for attempt in range(6):
        if attempt:
            rows = rows - (rows @ basis.T) @ basis
        gram = rows @ rows.T
        if attempt and abs(excess := gram - np.eye(len(rows))).max() < 1e-8:
            return rows - (excess / 2) @ rows  # gram^-1/2, to within rounding
        # Rounding stays in the columns that vary. What is still short after two tries is no more.
        late = attempt > 1
        lengths = np.ones(len(rows)) if late else np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        values, turn = np.linalg.eigh(gram / (lengths * lengths[:, None]))
        rows = (turn / lengths[:, None] / np.sqrt(np.maximum(values, 1e-15))).T @ rows
        if attempt and values[0] > 0.25 and lengths.min() > 0.5:
            break
        empty = values < (1e-6 if late else 1e-15)
        if attempt and empty.any():  # the space is exhausted here, so go on in new directions
            rows[empty] = random.standard_normal((empty.sum(), rows.shape[1]))
    return rows


def complete_basis(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """As many orthonormal rows as ``rows``, orthogonal to ``basis``, spanning what they add."""
    for _ in range(2):
        rows = rows - (rows @ basis.T) @ basis
    return _orthonormal(rows, basis, np.random.default_rng(0))
