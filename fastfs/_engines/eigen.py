"""Top eigenpairs of a symmetric problem: dense or iterative."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastfs._core.arrays import aligned
from fastfs._core.notices import warn
from fastfs._core.threads import Workers, serial_blas
from fastfs._engines.dense_eigen import dense_eigenpairs, dense_top, fix_signs
from fastfs._engines.thin_products import thin_product
from fastfs._kernels.lanczos import extend
from fastfs._kernels.simd import WIDTH
from fastfs._kernels.symmetric import GROUP, add_strip_products

_MAX_RESTARTS = 300
SMALL = 640  # the largest matrix that is quicker to make whole than by tiles


def prefers_dense(n: int, k: int, most: int = 450) -> bool:
    return n <= most or k > n / 14


def top_eigenpairs(A: np.ndarray, k: int, tol: float = 1e-10) -> tuple[np.ndarray, np.ndarray]:
    """The k algebraically largest eigenvalues of a symmetric matrix, falling, and their vectors."""
    n = len(A)
    if (
        n <= 1.4 * SMALL
        and are_few(n, k)
        and (found := top_by_few_products(_one_tile(A), n, k, tol))
    ):
        return found
    if prefers_dense(n, k):
        return dense_eigenpairs(A, k)

    def multiply(V: np.ndarray) -> np.ndarray:
        if n <= 2 * SMALL and V.shape[1] <= 16:  # one core does it in less than BLAS's copy of A
            return thin_product(
                A.T if A.flags.f_contiguous else A, None, V, 0, A.dtype, Workers(1)
            )[0]
        return (V.T.astype(A.dtype, copy=False) @ A).T

    return top_by_products(multiply, n, k, tol)


def _one_tile(A: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """``A @ V`` for GROUP columns. BLAS would spend most of its time on copying A."""
    n, tile = len(A), np.ascontiguousarray(A.T if A.flags.f_contiguous else A, float).reshape(1, -1)
    padded, out = aligned((2, GROUP, n + -n % WIDTH), float)

    def multiply(V: np.ndarray) -> np.ndarray:
        padded[:, :n], out[:] = V.T, 0
        add_strip_products(tile, n, 0, 0, n, padded, out)
        return out[:, :n].T

    return multiply


class _TestSchedule:
    """When to test for convergence. A test takes as long as ``cost`` steps."""

    def __init__(self, due: int, cost: int) -> None:
        self.due, self.cost = due + 2 * cost, cost
        self.last_step, self.last_digits = 0, 0.0

    def missed(self, step: int, excess: float) -> None:
        """Wait half the steps that the present pace needs, as the pace tends to rise."""
        digits = np.log10(excess)
        pace = max((self.last_digits - digits) / (step - self.last_step), 0.5)
        self.due = step + int(digits / pace / 2) * (step > 2) + self.cost
        self.last_step, self.last_digits = step, digits


def are_few(n: int, k: int) -> bool:
    """Whether ``top_by_few_products`` is worth a try."""
    return n > 300 and k <= min(n * n / 12_000, 24)


def top_by_few_products(
    multiply: Callable[[np.ndarray], np.ndarray], n: int, k: int, tol: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """A narrow block, which is quicker where arithmetic limits the products. It may give up."""
    if n <= SMALL:  # better factorised than restarted
        plan = _Plan(GROUP, capacity=min(2 * n // 3, 240), restarts=0, test_cost=3)
    else:
        plan = _Plan(GROUP, capacity=160, restarts=30, test_cost=3 if n < 2 * SMALL else 1)
    with serial_blas():
        found = _lanczos(multiply, n, k, tol, plan)
    # A block finds as many copies of an eigenvalue as it is wide, so a tie may hide more.
    gaps = found.values[:-GROUP] - found.values[GROUP - 1 : -1]
    sure = found.converged and (gaps > 1e4 * found.allowed[: len(gaps)]).all()
    return (found.values, found.vectors) if sure else None


def top_by_products(
    multiply: Callable[[np.ndarray], np.ndarray],
    n: int,
    k: int,
    tol: float = 1e-10,
    spare: int | None = None,
    start: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The same from products ``A @ V`` alone, by block Lanczos with thick restarts.

    A block costs little more than one vector, as memory limits the product, and it finds
    repeated eigenvalues. It stops when each residual is below ``tol`` times its eigenvalue, or is
    lost in rounding.
    ``start`` may give k + spare columns that are near the answer. The vectors lie in the span of
    the blocks that were multiplied.
    """
    # By default the block has two spare columns or more, and fills whole vector registers.
    width = min(k + (2 + (-k - 2) % 8 if spare is None else spare), n)
    capacity = max(7 * width, 40, min(n // 8, 160) * (n < 50_000))  # a restart costs products
    if 2 * capacity > n:
        A = multiply(np.eye(n))
        values, vectors = np.linalg.eigh((A + A.T) / 2)
        return values[: -k - 1 : -1], fix_signs(vectors[:, : -k - 1 : -1].copy())
    found = _lanczos(multiply, n, k, tol, _Plan(width, capacity, _MAX_RESTARTS, test_cost=0), start)
    if not found.converged:
        message = (
            f"The eigensolver stopped with a residual of {tol * found.excess:.1e} times its "
            "eigenvalue, so components whose eigenvalues are that close may be mixed."
        )
        warn(message, ConvergenceWarning, stacklevel=2)
    return found.values, found.vectors


class _Plan(NamedTuple):
    width: int
    capacity: int
    restarts: int
    test_cost: int  # in steps


class _Pairs(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray
    allowed: np.ndarray  # each one's residual
    excess: float  # the largest ratio of a residual to that

    @property
    def converged(self) -> bool:
        return self.excess <= 1


def _lanczos(
    multiply: Callable[[np.ndarray], np.ndarray],
    n: int,
    k: int,
    tol: float,
    plan: _Plan,
    start: Any = None,
) -> _Pairs:
    width, capacity, restarts, test_cost = plan
    random = np.random.default_rng(0)
    basis, projected = np.empty((capacity + width, n)), np.zeros((capacity, capacity))
    image, work = np.empty((width, n)), np.empty((2 * width, n))
    basis[:width] = _orthonormal(
        random.standard_normal((width, n)) if start is None else start.T, basis[:0], random
    )
    size = first = step = 0
    tests = _TestSchedule(-(-k // width), test_cost)
    while True:
        block = slice(size, size + width)
        size, step = size + width, step + 1
        product = multiply(basis[block].T).T
        if step == 1:
            unit = float(abs(product).max()) or 1.0  # the images get squared
        np.divide(product, unit, out=image, dtype=float)
        with serial_blas():  # these products are too thin to share
            if not extend(basis, image, projected, first, size, work):
                basis[size : size + width] = _orthonormal(image, basis[:size], random)
            first, full = block.start, size + width > capacity
            if not full and step < tests.due:
                continue
            values, ritz = dense_top(projected[:size, :size], size if full and restarts else k)
            scale = max(abs(values).max(), abs(projected[:size, :size]).max())
            residuals = np.linalg.norm(
                basis[size : size + width] @ image.T @ ritz[block, :k], axis=0
            )
            # A would make this block symmetric, so what is left samples the products' rounding.
            own = projected[block, block]
            rounding = max(0.05 * np.sqrt(n) * abs(own - own.T).max(), 1e-15 * scale, 1e-100)
            allowed = np.maximum(tol * abs(values[:k]), rounding)
            excess = np.max(residuals / allowed)
            if excess <= 1 or (full and not restarts):
                break
            tests.missed(step, excess)
            if full:
                kept = max(2 * width, capacity // 3)
                basis[:kept] = np.ascontiguousarray(ritz[:, :kept].T) @ basis[:size]
                basis[kept : kept + width] = basis[size : size + width]
                projected[:kept, :kept] = np.diag(values[:kept])
                size, first, restarts = kept, 0, restarts - 1
    vectors = fix_signs(basis[:size].T @ np.ascontiguousarray(ritz[:, :k]))
    return _Pairs(unit * values[:k], vectors, unit * allowed, excess)


def _orthonormal(rows: np.ndarray, basis: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Orthonormal rows, orthogonal to ``basis``, that span what ``rows`` add to it."""
    for attempt in range(6):
        if attempt:
            rows = rows - (rows @ basis.T) @ basis
        gram = rows @ rows.T
        if attempt and abs(excess := gram - np.eye(len(rows))).max() < 1e-8:
            return rows - (excess / 2) @ rows  # gram^-1/2, to within rounding
        lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        values, turn = np.linalg.eigh(gram / (lengths * lengths[:, None]))
        rows = (turn / lengths[:, None] / np.sqrt(np.maximum(values, 1e-15))).T @ rows
        if attempt and values[0] > 0.25 and lengths.min() > 0.5:
            break
        empty = values < 1e-15
        if attempt and empty.any():  # the space is exhausted here, so go on in new directions
            rows[empty] = random.standard_normal((empty.sum(), rows.shape[1]))
    return rows


def complete_basis(rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """As many orthonormal rows as ``rows``, orthogonal to ``basis``, spanning what they add."""
    for _ in range(2):
        rows = rows - (rows @ basis.T) @ basis
    return _orthonormal(rows, basis, np.random.default_rng(0))
