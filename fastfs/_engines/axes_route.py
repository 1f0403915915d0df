"""Which route to a table's principal axes is cheapest. All give the same axes."""

from typing import Any

import numpy as np
from scipy import sparse

from fastfs._core.chunks import is_lazy
from fastfs._core.limits import fits_in_memory
from fastfs._core.threads import serial_blas
from fastfs._engines.normal_products import suits_fusing
from fastfs._engines.origin import nine_rows

_KEPT_COLUMNS = 1000  # a tall dense table of so few always has its products formed
_SAMPLE_ROWS, _SAMPLE_COLUMNS, _MOST_SHOWN = 256, 128, 12
_NOISE_EDGE = 3  # times the median eigenvalue, in a sample twice as high as wide
_LEAST_SAVING = 8e6  # nanoseconds; less does not repay the sample


def choose_route(X: Any, k: int | None) -> str:
    """Eigenvectors of the products of "columns" or of "rows", or "iterative" with neither."""
    n, p = X.shape
    if is_lazy(X) and p <= n:  # each pass is dear, and one is enough
        return "columns"
    if k is not None and min(n, p) > 20 * k and _iterating_pays(X, k):
        return "iterative"
    return "columns" if p <= n else "rows"


def _iterating_pays(X: Any, k: int) -> bool:
    (n, p), short = X.shape, min(X.shape)
    if sparse.issparse(X):  # in nanoseconds
        long, steps = max(n, p), 30 + k
        forming = min(X.nnz**2 / long / 2, short * n * p / 75) + 15 * (short**2 + long)
        return steps * (1e5 + 3 * X.nnz + 12 * long) < forming + steps * short**2 / 2
    if not (suits_fusing(X) and fits_in_memory(2 * X.nbytes)):  # else each pass may read the disk
        return short > 250 * (k + 6)
    if p <= min(n, _KEPT_COLUMNS):
        return False
    single = X.dtype == np.float32

    def saving(steps: float) -> float:
        """In nanoseconds. Rounding in float32 takes a pass over the basis at each step."""
        by_matrix = short * n * p / (150 if single or p > n else 75) + steps * short**2 / 4
        return by_matrix - steps * (1e5 + X.nbytes / 16 + single * 2.5 * short * steps)

    if saving((45 + 2 * k) * (0.75 if single else 1)) > 0:  # even on noise
        return True
    return k <= _MOST_SHOWN and saving(8 + k) > _LEAST_SAVING and _falls_steeply(X, k)


def _sample_spectrum(X: Any, n_rows: int, n_columns: int) -> np.ndarray | None:
    """The rising eigenvalues of some cells' centred products, or None if one is not finite."""
    random = np.random.default_rng(0)
    rows = random.choice(len(X), min(n_rows, len(X)), replace=False)
    cells = X[np.ix_(rows, random.choice(X.shape[1], n_columns, replace=False))]
    with np.errstate(all="ignore"), serial_blas():
        cells = cells - cells.mean(axis=0, dtype=float)
        products = cells.T @ cells
        return np.linalg.eigvalsh(products) if np.isfinite(products).all() else None


def _falls_steeply(X: np.ndarray, k: int) -> bool:
    """Whether a sample's spectrum falls past the k-th value far faster than that of noise."""
    values = _sample_spectrum(X, _SAMPLE_ROWS, _SAMPLE_COLUMNS)
    return values is not None and bool(values[-k] > 3 * values[-3 * k - 8] + 1e-6 * values[-1])


def share_left(rows: np.ndarray, count: int) -> float:
    """Of these rows' variance, without so many of the largest columns. As many axes leave less."""
    with np.errstate(all="ignore"):
        variances = np.sort(rows.var(axis=0, dtype=float))
        return float(variances[: len(variances) - count].sum() / variances.sum())


def seems_weak(X: Any, k: int, share: float) -> bool:
    """A guess at whether the k-th eigenvalue of a large table is below this share of the first."""
    (n, p), height, width = X.shape, _SAMPLE_ROWS // 2, _SAMPLE_COLUMNS // 2
    if not isinstance(X, np.ndarray) or (values := _sample_spectrum(X, height, width)) is None:
        return False
    if share_left(nine_rows(X), k - 1) < share / k:  # a few columns, which a sample would miss
        return True
    # A factor's eigenvalue grows with the count of cells, and that of noise only with the sides.
    noise = values[width // 2]
    of_factor = max(values[-min(k, width // 2)] - _NOISE_EDGE * noise, 0)
    return bool(of_factor + noise * width * (n**-0.5 + p**-0.5) ** 2 < share * values[-1])
