"""Top eigenpairs by a direct method, whose time does not depend on the gaps between them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from fastfs._core.threads import threads_to_factorise
from fastfs._kernels.bisection import bisect_top

_SMALL = 100
Count = int | Callable[[np.ndarray], int]  # the function is given all the eigenvalues, falling


def fix_signs(vectors: np.ndarray) -> np.ndarray:
    """Flip columns in place so that each one's entry of largest size is positive.

    Of entries that tie to within 1e-6, the first decides, so that rounding cannot flip a sign.
    """
    sizes = abs(vectors)
    leading = (sizes >= sizes.max(axis=0, initial=0) * (1 - 1e-6)).argmax(axis=0)
    vectors *= np.where(vectors[leading, np.arange(vectors.shape[1])] < 0, -1, 1)
    return vectors


def dense_eigenpairs(A: np.ndarray, k: Count) -> tuple[np.ndarray, np.ndarray]:
    """The k algebraically largest eigenvalues of a symmetric matrix, falling, and their vectors."""
    with threads_to_factorise(len(A)):
        values, vectors = dense_top(A.astype(np.float64, copy=False), k)
    return values.copy(), fix_signs(vectors.copy())


def dense_top(A: np.ndarray, k: Count) -> tuple[np.ndarray, np.ndarray]:
    """The same from the lower triangle, with any signs."""
    n, lapack = len(A), linalg.lapack
    if _takes_all(n, k):
        values, vectors = np.linalg.eigh(A)
        k = k(values[::-1]) if callable(k) else k
        return values[: -k - 1 : -1], vectors[:, : -k - 1 : -1]
    # These are dsyevr's steps. Taken singly, they need not start again after its search fails.
    room = n * min(max(n // 16, 8), 64)  # narrow panels suit a small matrix
    reflectors, diagonal, beside, factors, _ = lapack.dsytrd(A, lower=True, lwork=room)
    unit = max(abs(diagonal).max(), abs(beside).max()) or 1.0  # the search squares its input
    band = diagonal / unit, beside / unit
    if callable(k):
        k = k(unit * linalg.eigvalsh_tridiagonal(*band, lapack_driver="sterf")[::-1])
    values, vectors = (n > 6 * k and _few_of_band(*band, k)) or linalg.eigh_tridiagonal(*band)
    top = values.argsort(kind="stable")[: -k - 1 : -1]
    vectors, room = vectors[:, top], k if k < 16 else 64 * k + 4160  # enough for its blocked form
    vectors[1:] = lapack.dormqr("L", "N", reflectors[1:, :-1], factors, vectors[1:], room)[0]
    return unit * values[top], vectors


def _takes_all(n: int, k: Count) -> bool:
    """Whether all the eigenpairs in one call are the quickest way to k of them."""
    if callable(k):
        return n <= _SMALL
    return n <= max(16, 6 * k) if n <= _SMALL else k > 0.7 * n


def _few_of_band(diagonal: np.ndarray, beside: np.ndarray, k: int) -> Any:
    """A tridiagonal matrix's top eigenpairs, or None if the search fails."""
    values, blocks = _top_of_band(diagonal, beside, k)
    if len(values) != k:  # it can drop tied values
        return None
    vectors, failed = linalg.lapack.dstein(diagonal, beside, values, *blocks)
    return None if failed else (values, vectors)


def _top_of_band(diagonal: np.ndarray, beside: np.ndarray, k: int) -> tuple[np.ndarray, Any]:
    """Its top eigenvalues, and the blocks that it falls into, for dstein."""
    n = len(diagonal)
    if abs(beside).min() > 1e-10:
        bisect_top(diagonal, beside * beside, values := np.empty(k))
        return values, (np.ones(n, np.intc), np.full(n, n, np.intc))
    found, values, *blocks, failed = linalg.lapack.dstebz(
        diagonal, beside, 2, 0, 0, n - k + 1, n, 0, "B"
    )
    return values[: 0 if failed else found], blocks
