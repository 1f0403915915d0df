"""The peaking effect."""

from typing import Any

import numpy as np

_TERMS = 1 << 12


def hughes_accuracy(n_cells: Any, n_per_class: Any) -> Any:
    """The mean accuracy of a majority vote in each of M cells, from m rows a class (Hughes 1968).

    Two classes are equally likely, and their cell probabilities are uniform on the simplex. The
    accuracy is M (1 + E max(s_1, s_2)) / (2 (m + M)), with s_1 and s_2 independent
    BetaBinomial(m, 1, M - 1), and tends to (3M - 2) / (4M - 2). It takes O(m / M) time a value.

    Parameters
    ----------
    n_cells : int or array
        d columns of l levels make l^d cells.
    n_per_class : int or array
        It broadcasts with ``n_cells``, and may be infinite.

    Examples
    --------
    >>> hughes_accuracy([2, 8, 1024], 10).round(3).tolist()
    [0.652, 0.667, 0.505]
    """
    M, m = np.broadcast_arrays(np.asarray(n_cells, np.float64), np.asarray(n_per_class, np.float64))
    if not ((M >= 1) & (np.inf > M) & (m >= 0) & (M.round() == M) & (m == m.round())).all():
        raise ValueError(
            "n_cells must be whole and at least 1, and n_per_class whole and at least 0."
        )
    accuracy, cells, rows = ((3 * M - 2) / (4 * M - 2)).ravel(), M.ravel(), m.ravel()
    # The shortfall from the limit is of order M / m, which beyond this is below 1e-7.
    places = np.flatnonzero((rows < 1e6 * cells) & (cells > 1))
    expected, tail, first, waiting = np.zeros(len(rows)), np.ones(len(rows)), 0, places
    while len(waiting):  # E max is the sum over t of 1 - (1 - P(s > t))^2
        left = np.maximum(
            rows[waiting, None] - np.arange(first, first + min(first + 16, _TERMS)), 0
        )
        tails = tail[waiting, None] * np.cumprod(left / (left + cells[waiting, None] - 1), axis=1)
        expected[waiting] += (tails * (2 - tails)).sum(axis=1)
        tail[waiting], first = tails[:, -1], first + tails.shape[1]
        waiting = waiting[tails[:, -1] > 1e-17]
    accuracy[places] = (cells * (1 + expected))[places] / (2 * (rows + cells)[places])
    return accuracy.reshape(M.shape) if M.ndim else float(accuracy[0])
