"""An origin among the rows, so that distances taken from products keep their digits."""

from typing import Any

import numpy as np
from scipy import sparse

_NINE = np.arange(9)
_FULL = 0.9  # with a tenth of its cells at zero, a column's mean is within three spreads of zero


def nine_rows(X: np.ndarray) -> np.ndarray:
    """Evenly spaced, from the first to the last."""
    return X[_NINE * (len(X) - 1) // 8]


def central_row(rows: np.ndarray) -> np.ndarray:
    """The median of medians of ``nine_rows``. Unlike a mean, it is not dragged off by outliers."""
    while len(rows) > 1:
        a, b, c = rows[0::3], rows[1::3], rows[2::3]
        rows = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return rows[0].astype(np.float64, copy=False)


def origin_of(X: Any) -> np.ndarray:
    """The mean row of a dense or CSR matrix. Of the latter, only the nearly full columns'."""
    if not sparse.issparse(X):
        return X.mean(axis=0)
    (n, p), columns = X.shape, X.indices
    full = np.bincount(columns, minlength=p) > _FULL * n
    return np.bincount(columns, X.data, p) / n * full if full.any() else np.zeros(p)


def moved_to(origin: np.ndarray, X: Any) -> Any:
    """X - origin. A sparse X stays sparse, and fills only the columns that move."""
    if not sparse.issparse(X):
        return X - origin
    if not origin.any():
        return X
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None])


def near_origin(X: Any) -> Any:
    return moved_to(origin_of(X), X)
