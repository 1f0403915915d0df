"""Distances from points to sets, within classes and between them."""

import math
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_like_series
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from fastfs._core.limits import SquaresOverflow
from fastfs._core.params import check_params, one_of
from fastfs._core.table import Table, as_ready, is_ready, read_table
from fastfs._core.threads import Workers
from fastfs._engines.long_rows import are_few_and_long
from fastfs._engines.moments import table_moments
from fastfs._engines.origin import moved_to
from fastfs._engines.pair_sums import euclidean_sums, manhattan_sums, squares_about
from fastfs.stats._class_stats import read_classes

_RULES = {"metric": one_of("sqeuclidean", "euclidean", "manhattan")}


def _numbers(X: Any) -> Table:
    table = read_table(X)
    table.require_numbers()
    return table


def _read_points(x: Any, points: Any) -> tuple[Table, Table]:
    queries, members = (
        _numbers(np.asarray(v).reshape(1, -1) if np.ndim(v) == 1 else v) for v in (x, points)
    )
    if queries.shape[1] != members.shape[1]:
        raise ValueError(f"x has {queries.shape[1]} columns, but points has {members.shape[1]}.")
    names = x.index.tolist() if is_pandas_like_series(x) else queries.names
    labelled = names is not None and names != list(range(queries.shape[1]))
    if labelled and members.names not in (None, names):
        raise ValueError("x and points must have the same column names, in the same order.")
    return queries, members


def point_to_set_distance(x: Any, points: Any) -> Any:
    """The root of the mean squared Euclidean distance from x to a set of points.

    It equals ``sqrt(|x - mean|^2 + sum of the set's variances)``, and takes O(np) time.

    Parameters
    ----------
    x : array of shape (n_features,) or (n_queries, n_features)
    points : array, data frame or sparse matrix of shape (n_points, n_features)
        One point may be given as a 1-D array.

    Returns
    -------
    float, or ndarray of shape (n_queries,)

    Examples
    --------
    >>> point_to_set_distance([0, 0], [[3, 4]])
    5.0
    """
    single = np.ndim(x) == 1
    if single and not sparse.issparse(x):
        row, rows = x, as_ready(points)
        if rows is None or not is_ready(x, 1) or len(x) != rows.shape[1]:
            row, rows = (table.values for table in _read_points(x, points))
        distance = math.sqrt(squares_about(rows, row.ravel()) / rows.shape[0])
        if math.isfinite(distance):  # else the general route names the column at fault
            return distance
    queries, members = _read_points(x, points)
    queries.require_finite()
    found = table_moments(members, "diagonal", Workers())
    if queries.is_sparse:
        origin = found.mean * (found.mean**2 > 100 * found.within)
        Q = moved_to(origin, sparse.csr_array(queries.values, dtype=np.float64, copy=True))
        mean = found.mean - origin
        Q.data = (Q.data - mean[Q.indices]) ** 2 - mean[Q.indices] ** 2
        to_mean = np.maximum(Q.sum(axis=1) + mean @ mean, 0)
    else:
        gaps = queries.values - found.mean
        to_mean = np.einsum("ij,ij->i", gaps, gaps)
    distances = np.sqrt(to_mean + found.within.sum())
    return float(distances[0]) if single else distances


def within_class_distance(
    X: Any, y: Any = None, metric: str = "sqeuclidean", *, n_jobs: int | None = None
) -> Any:
    """The mean distance over all pairs of distinct rows of a class.

    For "sqeuclidean" it is 2 tr(C), with C the unbiased covariance, and takes O(np) time.
    "manhattan" takes O(pn log n), by sorting, and "euclidean" O(n^2 p). Memory is O(np) at most.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,), optional
    metric : {"sqeuclidean", "euclidean", "manhattan"}, default="sqeuclidean"
    n_jobs : int, optional

    Returns
    -------
    float, or with y an ndarray of shape (n_classes,)
        In sorted class order. A class of one row gives 0.

    Examples
    --------
    >>> round(within_class_distance([[0], [1], [3]], metric="euclidean"), 6)
    2.0
    """
    means = _mean_distances(X, y, metric, n_jobs, across=False)
    return float(means[0]) if y is None else means


def between_class_distance(
    X: Any, y: Any, metric: str = "sqeuclidean", *, n_jobs: int | None = None
) -> np.ndarray:
    """The mean distance over pairs of rows drawn from two classes.

    The costs are those of :func:`within_class_distance`.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    metric : {"sqeuclidean", "euclidean", "manhattan"}, default="sqeuclidean"
    n_jobs : int, optional

    Returns
    -------
    ndarray of shape (n_classes, n_classes)
        In sorted class order, with the within-class distances on the diagonal.

    Examples
    --------
    >>> between_class_distance([[0], [2], [5]], [0, 0, 1], metric="manhattan").tolist()
    [[2.0, 4.0], [4.0, 0.0]]
    """
    if y is None:
        raise ValueError("between_class_distance needs classes, but y is None.")
    return _mean_distances(X, y, metric, n_jobs, across=True)


def _mean_distances(X: Any, y: Any, metric: str, n_jobs: int | None, across: bool) -> np.ndarray:
    """The within-class means, or with ``across`` the matrix that has them on its diagonal."""
    check_params({"metric": metric, "n_jobs": n_jobs}, _RULES)
    table, workers = _numbers(X), Workers(n_jobs)
    codes = read_classes(y, table.shape[0])[1]
    codes = np.zeros(table.shape[0], np.intp) if codes is None else codes
    sizes = np.bincount(codes).astype(np.float64)
    if metric == "sqeuclidean":
        found = table_moments(table, "diagonal", workers, codes)
        traces = found.squares.sum(axis=1)
        within_sums = sizes * traces
        if across:
            gaps = squareform(pdist(found.means, "sqeuclidean"))
            sums = gaps * np.outer(sizes, sizes) + np.outer(traces, sizes) + np.outer(sizes, traces)
    else:
        if metric != "euclidean" or not are_few_and_long(table.values):  # their products show gaps
            table.require_finite()
        add_up = euclidean_sums if metric == "euclidean" else manhattan_sums
        try:
            sums = add_up(table.values, codes, across, workers)
        except SquaresOverflow:
            table.require_finite()
            raise
        within_sums = sums.diagonal() if across else sums
    within = within_sums / np.maximum(sizes * (sizes - 1) / 2, 1)
    if not across:
        return within
    means = sums / np.outer(sizes, sizes)
    np.fill_diagonal(means, within)
    return means
