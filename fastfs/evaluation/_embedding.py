"""How well an embedding keeps neighbourhoods."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastfs._core.params import check_params, integer
from fastfs._core.table import read_table
from fastfs._core.target import read_target
from fastfs._core.threads import Workers, spans
from fastfs._engines.long_rows import are_few_and_long
from fastfs._engines.neighbours import Index
from fastfs._engines.origin import central_row, moved_to, near_origin, nine_rows
from fastfs._engines.points import as_floats, block_products, dense, squared_norms
from fastfs._kernels.graphs import excess_ranks
from fastfs._kernels.pair_metrics import TIE

_LOST = 1e-8  # of a squared norm; products cannot rank smaller squared distances


class EmbeddingQuality(NamedTuple):
    trustworthiness: float
    continuity: float
    neighbor_accuracy: float | None


def _read(X: Any) -> Any:
    table = read_table(X)
    table.require_numbers()
    table.require_finite()
    X = table.values
    if table.is_sparse:
        return near_origin(as_floats(X))
    return X if are_few_and_long(X) else as_floats(X) - central_row(nine_rows(X))


def _excess_by_products(X: Any, columns: Any, halves: Any, neighbours: Any, rows: slice) -> float:
    products, own = block_products(X[rows], columns), halves[rows]
    their = neighbours[rows]
    least = own + (halves[their] - np.take_along_axis(products, their, 1)).min(axis=1)
    lost = rows.start + np.flatnonzero(least < _LOST * own)
    if len(lost):  # a copy of the row is no reason for doubt
        squares = np.array([squared_norms(X[lost] - X[others]) for others in neighbours[lost].T])
        least = squares.min(axis=0, initial=np.inf, where=squares > 0)
        doubtful = least < _LOST * halves[lost]
        lost, least = lost[doubtful], least[doubtful]
    if not len(lost):
        return excess_ranks(products, halves, rows.start, their, 0.0)
    total = 0.0
    for i in np.setdiff1d(np.arange(rows.start, rows.stop), lost):
        total += excess_ranks(products[i - rows.start][None], halves, i, neighbours[i : i + 1], 0.0)
    while len(lost):  # each cluster that lies far from the origin gets an origin of its own
        moved = moved_to(dense(X[lost[:1]])[0], X)
        halves = squared_norms(moved) / 2
        near = least >= _LOST * halves[lost]
        for i, row in zip(lost[near], block_products(moved[lost[near]], moved), strict=True):
            total += excess_ranks(row[None], halves, i, neighbours[i : i + 1], 0.0)
        lost, least = lost[~near], least[~near]
    return total


def _kept(index: Index, neighbours: np.ndarray, workers: Workers) -> float:
    """1 less the scaled sum of how far beyond k these neighbours rank in X."""
    (n, k), X = neighbours.shape, index.X
    if index.long:
        excess = excess_ranks(-index.squares, np.zeros(n), 0, neighbours, TIE)
    else:
        columns = X.tocsc() if sparse.issparse(X) else X
        add_up = partial(_excess_by_products, X, columns, squared_norms(X) / 2, neighbours)
        blocks = spans(n, min(max((1 << 19) // n, 8), 256))
        cost = n * n * (1 + 0.02 * min(X.shape[1], 1000))
        excess = sum(workers.map(add_up, blocks, cost, blas=True))
    return 1 - 2 * excess / (n * k * (2 * n - 3 * k - 1))


def embedding_quality(
    X: Any, Z: Any, y: Any = None, *, n_neighbors: int = 5, n_jobs: int | None = None
) -> EmbeddingQuality:
    """Trustworthiness and continuity (Venna and Kaski 2001), from 0 to 1, and class accuracy.

    Trustworthiness falls when a row's neighbours in Z were far from it in X, and continuity when
    its neighbours in X are far in Z. Rows at equal distance share their best rank. Time is
    O(n^2 (p + k)), and memory O(np).

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    Z : array of shape (n_samples, n_components)
    y : array of shape (n_samples,), optional
        Classes, for the share of rows whose nearest other row in Z is of their class.
    n_neighbors : int, default=5
    n_jobs : int, optional

    Returns
    -------
    EmbeddingQuality
        ``trustworthiness``, ``continuity`` and ``neighbor_accuracy``.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(50, 2))
    >>> embedding_quality(X, 3 * X[:, ::-1])
    EmbeddingQuality(trustworthiness=1.0, continuity=1.0, neighbor_accuracy=None)
    """
    check_params({"n_neighbors": n_neighbors, "n_jobs": n_jobs}, {"n_neighbors": integer(1)})
    X = _read(X)
    Z = _read(np.reshape(np.asarray(Z), (-1, 1)) if np.ndim(Z) == 1 else Z)
    workers = Workers(n_jobs)
    n = X.shape[0]
    if Z.shape[0] != n:
        raise ValueError(f"X has {n} rows, but Z has {Z.shape[0]}.")
    if n_neighbors >= n / 2:
        raise ValueError(f"n_neighbors={n_neighbors} must be less than half of the {n} rows.")
    classes = None if y is None else read_target(y, n, "classes").values
    X, Z = Index(X, workers, measure=False), Index(Z, workers, measure=y is not None)
    in_X, in_Z = (index.among_themselves(n_neighbors)[0] for index in (X, Z))
    accuracy = None if classes is None else float(np.mean(classes[in_Z[:, 0]] == classes))
    return EmbeddingQuality(_kept(X, in_Z, workers), _kept(Z, in_X, workers), accuracy)
