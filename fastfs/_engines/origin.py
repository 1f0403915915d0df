"""An origin among the rows, so that distances taken from products keep their digits."""

from typing import Any

import numpy as np
from scipy import sparse

_FULL = 0.9  # with a tenth of its cells at zero, a column's mean is within three spreads of zero


def middle(three: np.ndarray) -> np.ndarray:
    """The median along a first axis of length 3."""
    a, b, c = three[0], three[1], three[2]
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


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
