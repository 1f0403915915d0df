"""Top eigenpairs of a symmetric problem: dense, or iterative with a narrow or a wide block."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastfs._core.notices import warn
from fastfs._core.threads import Workers, serial_blas
from fastfs._engines.dense_eigen import dense_eigenpairs
from fastfs._engines.lanczos import Multiply, Plan, lanczos
from fastfs._engines.tiled import Tiled, one_tile
from fastfs._kernels.simd import WIDTH

_MAX_RESTARTS = 300
_BASIS_CELLS = 1 << 23
SMALL = 640  # the largest matrix that is quicker to make whole than by tiles
_ONE_TILE = 1300  # beyond, threads share a product
_CACHED = 3500  # beyond, memory limits a product, and a block of eight costs little more


def prefers_dense(n: int, k: int, most: int = 450) -> bool:
    return n <= most or k > n / 14


def are_few(n: int, k: int) -> bool:
    """Whether ``top_by_few_products`` is worth a try."""
    return n > 300 and k <= n * min(n / 12_000, 1 / 12)


def top_eigenpairs(
    A: np.ndarray, k: int, tol: float = 1e-10, workers: Workers | None = None, floor: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The k algebraically largest eigenvalues of a symmetric matrix, falling, and their vectors."""
    n = len(A)
    if are_few(n, k):
        if n > _ONE_TILE:
            multiply: Multiply = Tiled(lambda i, j: A[i, j], n, True, workers or Workers(1)).times
        else:
            multiply = one_tile(A)
        if found := top_of_stored(multiply, n, k, tol, floor):
            return found
    if prefers_dense(n, k):
        return dense_eigenpairs(A, k)
    return top_by_products(
        lambda V: (V.T.astype(A.dtype, copy=False) @ A).T, n, k, tol, floor=floor
    )


def top_of_stored(
    multiply: Multiply, n: int, k: int, tol: float, floor: float = 0
) -> tuple[np.ndarray, np.ndarray] | None:
    """``top_by_few_products`` for a matrix that is held in tiles."""
    width = WIDTH if n <= _CACHED else 8
    return top_by_few_products(multiply, n, k, tol, n * n * width / 18, width, floor)


def top_by_either_block(
    multiply: Multiply, n: int, k: int, tol: float, cost: float | None, floor: float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """A narrow block first, if its product has a ``cost``, and then a wide one."""
    found = top_by_few_products(multiply, n, k, tol, cost, floor=floor) if cost else None
    return found or top_by_products(multiply, n, k, tol, floor=floor)


def top_by_few_products(
    multiply: Multiply, n: int, k: int, tol: float, cost: float, width: int = 4, floor: float = 0
) -> tuple[np.ndarray, np.ndarray] | None:
    """A narrow block takes more steps than a wide one, and far less arithmetic. It may give up.

    ``cost`` is that of a product, in nanoseconds.
    """
    room = min(max(_BASIS_CELLS // n, 3 * k + 8 * width), 56 * width + 8 * k, 2 * n // 3)
    if room < 2 * k + 8 * width:
        return None
    restarts = 60 * (n > SMALL)  # a small matrix is better made whole
    with serial_blas():
        plan = Plan(width, room, restarts, cost + 15 * width * n)
        found = lanczos(multiply, n, k, tol, plan, floor=floor)
    # A block finds as many copies of an eigenvalue as it is wide, so a tie may hide more. They
    # would displace nothing if the tie runs to the end.
    firsts, allowed = found.values[:-width], found.allowed[:-width]
    apart = firsts - found.values[width - 1 : -1] > 100 * allowed
    sure = found.converged and (apart | (firsts - found.values[-1] <= allowed)).all()
    return (found.values, found.vectors) if sure else None


def top_by_products(
    multiply: Multiply,
    n: int,
    k: int,
    tol: float = 1e-10,
    spare: int | None = None,
    start: Any = None,
    floor: float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The same from products ``A @ V`` alone, by a block wide enough for any repeated eigenvalue.

    ``start`` may give k + spare columns that are near the answer. The vectors lie in the span of
    the blocks that were multiplied.
    """
    # By default the block has two spare columns or more, and fills whole vector registers.
    width = min(k + (2 + (-k - 2) % 8 if spare is None else spare), n)
    capacity = max(7 * width, 40, min(n // 8, 160) * (n < 50_000))  # a restart costs products
    if 2 * capacity > n:
        A = multiply(np.eye(n))
        return dense_eigenpairs((A + A.T) / 2, k)
    found = lanczos(multiply, n, k, tol, Plan(width, capacity, _MAX_RESTARTS), start, floor)
    if not found.converged:
        message = (
            f"The eigensolver stopped with a residual of {tol * found.excess:.1e} times its "
            "eigenvalue, so components whose eigenvalues are that close may be mixed."
        )
        warn(message, ConvergenceWarning, stacklevel=2)
    return found.values, found.vectors
