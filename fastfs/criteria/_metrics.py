"""scikit-learn's common scorers, for many subsets' outputs at once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from fastfs.criteria._fold_models import FoldModel


def _predicted(outputs: np.ndarray) -> np.ndarray:
    if outputs.shape[2] == 2:  # argmax is slow over so short an axis
        return outputs[..., 1] > outputs[..., 0]
    return outputs.argmax(axis=2)


def _accuracy(model: FoldModel, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.count_nonzero(_predicted(outputs) == y, axis=1) / len(y)


def _balanced_accuracy(model: FoldModel, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    sizes = np.bincount(y)
    return (_predicted(outputs) == y) @ (1 / sizes[y]) / np.count_nonzero(sizes)


def _f1_macro(model: FoldModel, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    guessed = _predicted(outputs)[..., None] == np.arange(outputs.shape[2])
    true = y[:, None] == np.arange(outputs.shape[2])
    named = guessed.sum(axis=1) + true.sum(axis=0)
    return (2 * (guessed & true).sum(axis=1) / np.maximum(named, 1)).sum(axis=1) / (named > 0).sum(
        axis=1
    )


def _auc(ranking: np.ndarray, positive: np.ndarray) -> np.ndarray:
    n_positive, n_negative = positive.sum(), (~positive).sum()
    if not n_positive or not n_negative:
        return np.full(len(ranking), np.nan)
    return (stats.rankdata(ranking, axis=1) @ positive - n_positive * (n_positive + 1) / 2) / (
        n_positive * n_negative
    )


def _auc_one_against_rest(model: FoldModel, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    shares = model.probabilities(outputs)
    return np.mean([_auc(shares[..., c], y == c) for c in range(outputs.shape[2])], axis=0)


def _log_likelihood(model: FoldModel, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    if not np.bincount(y, minlength=outputs.shape[2]).all():
        return np.full(len(outputs), np.nan)
    own, least = model.probabilities(outputs)[:, np.arange(len(y)), y], np.finfo(float).eps
    return np.log(own.clip(least, 1 - least)).mean(axis=1)


def _squared_error(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    return ((outputs[..., 0] - y) ** 2).mean(axis=1)


Metric = Callable[[FoldModel, np.ndarray, np.ndarray], Any]
FOR_CLASSES: dict[str | None, Metric] = {
    None: _accuracy,
    "accuracy": _accuracy,
    "balanced_accuracy": _balanced_accuracy,
    "f1_macro": _f1_macro,
    "roc_auc": lambda model, outputs, y: _auc(model.ranking(outputs), y == 1),
    "roc_auc_ovr": _auc_one_against_rest,
    "neg_log_loss": _log_likelihood,
}
FOR_QUANTITIES: dict[str | None, Metric] = {
    "r2": lambda _, outputs, y: 1 - _squared_error(outputs, y) / (y.var() or np.nan),
    "neg_mean_squared_error": lambda _, outputs, y: -_squared_error(outputs, y),
    "neg_root_mean_squared_error": lambda _, outputs, y: -np.sqrt(_squared_error(outputs, y)),
    "neg_mean_absolute_error": lambda _, outputs, y: -abs(outputs[..., 0] - y).mean(axis=1),
}
FOR_QUANTITIES[None] = FOR_QUANTITIES["r2"]
