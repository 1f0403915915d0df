"""Criteria by name, and the score of a whole table."""

from typing import Any

from fastfs._core.params import ESTIMATOR, Rule, check_params, instance_of, one_of
from fastfs._core.table import as_container, read_table
from fastfs._core.target import Target, read_target
from fastfs._core.threads import Workers
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._density import Bhattacharyya, Chernoff, Divergence, JeffriesMatusita
from fastfs.criteria._entropy import Quadratic, Shannon
from fastfs.criteria._protocol import Criterion
from fastfs.criteria._scatter import R2, Fisher, LogDet, TraceRatio
from fastfs.criteria._wrapper import CrossValidation, Function

_BY_NAME: dict[str, Any] = {
    "trace_ratio": TraceRatio,
    "fisher": Fisher,
    "log_det": LogDet,
    "bhattacharyya": Bhattacharyya,
    "chernoff": Chernoff,
    "divergence": Divergence,
    "jeffries_matusita": JeffriesMatusita,
    "shannon": Shannon,
    "quadratic": Quadratic,
    "r2": R2,
}
CRITERION = (
    one_of("auto", *_BY_NAME)
    | instance_of(Criterion, "an object from fastfs.criteria")
    | ESTIMATOR
    | Rule(lambda value: callable(value) and not isinstance(value, type), "a function")
)


def as_criterion(criterion: Any, classes: bool, cv: Any = 5, scoring: Any = "auto") -> Criterion:
    if isinstance(criterion, str):
        return _BY_NAME[("fisher" if classes else "r2") if criterion == "auto" else criterion]()
    if isinstance(criterion, Criterion):
        return criterion
    return (
        CrossValidation(criterion, cv, scoring)
        if hasattr(criterion, "fit")
        else Function(criterion)
    )


def read_target_for(criterion: Any, y: Any, n_rows: int, task: str) -> Target:
    """Read y, letting a criterion that knows only one task settle ``task="auto"``."""
    if task == "auto" and criterion != "auto":
        task = as_criterion(criterion, True).task
    return read_target(y, n_rows, task)


def separability(
    X: Any,
    y: Any,
    criterion: Any = "auto",
    *,
    discrete_features: Any = "auto",
    task: str = "auto",
    n_jobs: int | None = None,
) -> float:
    """Score all the columns of X together. Larger is better.

    Scatter and Gaussian criteria take O(n p^2 + p^3) time and O(p^2) memory.

    Parameters
    ----------
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    criterion : str, criterion, estimator or function, default="auto"
        "trace_ratio", "fisher", "log_det", "bhattacharyya", "chernoff", "divergence",
        "jeffries_matusita", "shannon", "quadratic" or "r2"; see :mod:`fastfs.criteria` for their
        formulas and options. "auto" is "fisher" for classes and "r2" for a quantity.
    discrete_features : "auto", bool, or list of names, indices or flags, default="auto"
    task : {"auto", "classification", "regression"}, default="auto"
    n_jobs : int, optional

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> round(separability(*load_iris(return_X_y=True), "fisher"), 4)
    32.4773
    """
    options = {
        "criterion": criterion,
        "discrete_features": discrete_features,
        "task": task,
        "n_jobs": n_jobs,
    }
    check_params(options, {"criterion": CRITERION})
    X = as_container(X)
    table = read_table(X, discrete_features, 2, chunked=True)
    data = Dataset.by_column(
        table, read_target_for(criterion, y, table.shape[0], task), Workers(n_jobs)
    )
    data.given = X
    return float(
        as_criterion(criterion, data.target.n_classes > 0).bind(data).score(range(table.shape[1]))
    )
