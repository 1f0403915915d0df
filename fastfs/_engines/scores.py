"""Predictions and probabilities from a linear classifier's scores."""

from typing import Any

import numpy as np
from scipy import special

from fastfs._core.target import read_target, read_weights
from fastfs._kernels.exponential import exponentiate_far

_MOST_LOG_ODDS = 709.0  # beyond, exp overflows


class ClassScores:
    """For classifiers whose ``decision_function`` gives log posteriors, or log odds for two.

    The scores are float64.
    """

    classes_: np.ndarray
    decision_function: Any

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        ]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of ``predict``. y is read as ``fit`` reads it."""
        predicted = np.asarray(self.predict(X))
        task = "classification" if self.classes_.dtype.kind == "f" else "classes"
        target = read_target(y, len(predicted), task, must_vary=False)
        given, known = target.classes.item(0), self.classes_.item(0)
        if any(isinstance(given, text) != isinstance(known, text) for text in (str, bytes)):
            raise ValueError(f"y has labels such as {given!r}, but the fit had {known!r}.")
        weights = read_weights(sample_weight, len(predicted))
        return float(np.average(predicted == target.classes[target.values], weights=weights))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's posterior probability, to full precision down to about 1e-300."""
        scores = np.ascontiguousarray(self.decision_function(X))
        if scores.ndim == 1:
            # One exponential serves both classes, and a small probability keeps its digits.
            odds = np.minimum(scores, _MOST_LOG_ODDS)
            both, out = np.exp(odds, out=odds) + 1, np.empty((len(odds), 2))
            np.divide(1, both, out=out[:, 0])
            np.divide(odds, both, out=out[:, 1])
            return out
        scores -= scores.max(axis=1, keepdims=True)
        exponentiate_far(scores.reshape(1, -1, copy=False))
        scores /= np.einsum("ic->i", scores)[:, None]
        return scores

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of ``predict_proba``, without underflow."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return special.log_expit(np.multiply.outer(scores, np.array([-1, 1], scores.dtype)))
        return special.log_softmax(scores, axis=1)
