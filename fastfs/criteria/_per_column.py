"""A score for each column on its own, in the form that ``SelectKBest`` takes."""

from typing import Any

import numpy as np

from fastfs._core.params import check_params, integer, one_of
from fastfs._core.table import read_table
from fastfs._core.target import read_target
from fastfs._core.threads import Workers
from fastfs._engines.levels import to_levels
from fastfs._engines.moments import table_moments
from fastfs._kernels import binning
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._scatter import Fisher

DISCRETIZE = one_of("mdl", "split") | integer(2)


def binning_rule(discretize: Any) -> int:
    return {"mdl": binning.MDL, "split": binning.BEST_CUT}.get(discretize, discretize)


def fisher_score(
    X: Any, y: Any, *, discrete_features: Any = "auto", n_jobs: int | None = None
) -> np.ndarray:
    """Each column's between-class variance over its within-class variance.

    A constant column gives 0, and one that separates classes without spread gives infinity. A
    nominal column gives tr(Sw^-1 Sb) of its indicators. Time is O(np), or O(non-zeros).

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    discrete_features : "auto", bool, or list of names, indices or flags, default="auto"
    n_jobs : int, optional

    Returns
    -------
    ndarray of shape (n_features,)

    Examples
    --------
    >>> fisher_score([[0, 5], [2, 5], [10, 5], [12, 5]], [0, 0, 1, 1]).round(6).tolist()
    [25.0, 0.0]
    """
    check_params({"discrete_features": discrete_features, "n_jobs": n_jobs})
    table = read_table(X, discrete_features, 2, chunked=True)
    data = Dataset.by_column(table, read_target(y, table.shape[0], "classes"), Workers(n_jobs))
    found = table_moments(table, "diagonal", data.workers, data.classes)
    between, within = found.between, found.within
    scores = np.divide(between, within, out=np.where(between > 0, np.inf, 0), where=within > 0)
    several = np.flatnonzero(table.nominal)
    if len(several):
        nominal = Dataset.by_column(table.take(several), data.target, data.workers)
        ratios = Fisher().bind(nominal).score_additions((), np.arange(len(several)))
        scores[several] = np.where(ratios > 1e11, np.inf, ratios)
    return scores


def information_gain(
    X: Any,
    y: Any,
    *,
    discretize: str | int = "mdl",
    discrete_features: Any = "auto",
    task: str = "auto",
    n_jobs: int | None = None,
) -> np.ndarray:
    """H(y) - H(y | column) for each column, in bits.

    Missing values are a level of their own, and a quantity y is cut into quantile bins. Time is
    O(pn log n), or that of sorting the non-zeros.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    discretize : "mdl", "split" or int, default="mdl"
        How to cut a numeric column: by the rule of Fayyad and Irani (1993), which leaves noise
        uncut and so scores it 0; at the one best place; or into this many quantile bins.
    discrete_features : "auto", bool, or list of names, indices or flags, default="auto"
    task : {"auto", "classification", "regression"}, default="auto"
    n_jobs : int, optional

    Returns
    -------
    ndarray of shape (n_features,)

    Examples
    --------
    >>> information_gain([["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"]], [0, 0, 1, 1]).tolist()
    [1.0, 0.0]
    """
    options = {
        "discretize": discretize,
        "discrete_features": discrete_features,
        "task": task,
        "n_jobs": n_jobs,
    }
    check_params(options, {"discretize": DISCRETIZE})
    table = read_table(X, discrete_features, 2)
    data = Dataset.by_column(table, read_target(y, table.shape[0], task), Workers(n_jobs))
    levels = to_levels(
        table.values, data.profile, data.classes, binning_rule(discretize), data.workers
    )
    return levels.information(data.classes)
