"""Columns that repeat, as linked markers and rare words do.

Under an l1 penalty, copies can share a weight in any way. Left in, they swell the support,
and take places in a selection.
"""

import numpy as np

_TIED = 1e-12  # relative


def have_ties(sizes: np.ndarray) -> bool:
    """Among those above zero. Copies tie in any measure, so this rules most tables out."""
    sizes = np.sort(sizes[sizes > 0])
    return bool((np.diff(sizes) <= _TIED * sizes[1:]).any())


def later_copies(sums: np.ndarray, inverse: np.ndarray, signed: bool) -> np.ndarray:
    """Those that equal an earlier one, once each is centred and divided by its penalty.

    ``sums`` are as from ``Loss.random_sums``. ``inverse`` is 1 over the penalty, or 0 to pass a
    column over. Unless ``signed``, a copy may be negated.
    """
    if not have_ties(abs(sums).sum(axis=0) * inverse):
        return np.empty(0, np.intp)
    columns = inverse.nonzero()[0]
    sums = sums[:, columns] * inverse[columns]
    if not signed:
        sums *= np.sign(sums[0])
    order = sums[0].argsort()
    columns, sums = columns[order], sums[:, order]
    opens = np.append(True, abs(np.diff(sums)).sum(axis=0) >= _TIED * abs(sums[:, 1:]).sum(axis=0))
    firsts = np.minimum.reduceat(columns, opens.nonzero()[0])
    return columns[columns != firsts[opens.cumsum() - 1]]
