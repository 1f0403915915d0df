"""Which scores are more than chance."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.utils import check_random_state

from fastfs._core.calls import Caller, seeded_clones
from fastfs._core.limits import require_memory
from fastfs._core.notices import silence
from fastfs._core.params import ESTIMATOR, Rule, check_params, integer
from fastfs._core.table import as_container
from fastfs._core.target import read_target

_RULES = {"selector": ESTIMATOR | Rule(callable, "a function"), "n_permutations": integer(1)}


class PermutationTest(NamedTuple):
    scores: np.ndarray
    pvalues: np.ndarray
    qvalues: np.ndarray
    familywise_pvalues: np.ndarray


def _scores(selector: Any, X: Any, y: np.ndarray, order: np.ndarray) -> np.ndarray:
    if not hasattr(selector, "fit"):
        return np.atleast_2d(selector(X, y[order]))[0]
    with silence():
        fitted = clone(selector).fit(X, y[order])
    for name in ("relevance_", "feature_importances_", "scores_"):
        if hasattr(fitted, name):
            return getattr(fitted, name)
    raise TypeError(f"{selector!r} gives no score for each column.")


def _standardised(scores: np.ndarray) -> np.ndarray:
    """Each column's scores in units of their spread over the shuffles."""
    spreads = scores.std(axis=0)
    varies = spreads > 1e-7 * abs(scores).max(axis=0)
    # Beside a column's own run of zeros, any blip is as far out as a perfect score. So columns
    # that mostly score 0 share one spread.
    spiky = varies & (np.mean(scores == 0, axis=0) > 0.5)
    if spiky.any():
        spreads[spiky] = np.sqrt(np.mean(spreads[spiky] ** 2))
    return (scores - scores.mean(axis=0)) / np.where(varies, spreads, np.inf)


def permutation_test(
    selector: Any,
    X: Any,
    y: Any,
    n_permutations: int = 199,
    *,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> PermutationTest:
    """Compare each column's score with its scores on shuffled labels.

    Each column's scores are standardised over the shuffles, and the shuffles of all columns are
    pooled. So p-values reach down to 1 / (200 p), enough to find a few columns among thousands.
    It costs one fit a shuffle, but the Relief family prepares X only once, and SURF and MultiSURF
    find their neighbours only once.

    Parameters
    ----------
    selector : scoring selector, or function of X and y
    X : array, data frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    n_permutations : int, default=199
    n_jobs : int, optional
    random_state : int, RandomState or None, default=0
    verbose : bool, default=False

    Returns
    -------
    PermutationTest
        ``scores``; ``pvalues``; ``qvalues``, for the false discovery rate (Benjamini and Hochberg);
        and ``familywise_pvalues``, from each shuffle's largest score (Westfall and Young).

    Examples
    --------
    >>> from fastfs import fisher_score
    >>> X = np.random.default_rng(0).normal(size=(100, 500))
    >>> test = permutation_test(fisher_score, X, X[:, 7] > 0)
    >>> np.flatnonzero(test.qvalues < 0.01).tolist()
    [7]
    """
    check_params(locals(), _RULES)
    X, random = as_container(X), check_random_state(random_state)
    n, p = X.shape
    require_memory(32 * (n_permutations + 1) * (n + p), "The shuffles", "Use fewer permutations.")
    target = read_target(y, n, getattr(selector, "task", "auto"))
    orders = np.array([np.arange(n), *(random.permutation(n) for _ in range(n_permutations))])
    scores = None
    if hasattr(selector, "fit"):
        [selector] = seeded_clones(selector, [random.randint(2**31 - 1)], "auto")
    if hasattr(selector, "_score_shuffles"):
        scores = selector.set_params(
            n_jobs=n_jobs or selector.n_jobs, verbose=verbose
        )._score_shuffles(X, y, orders)
    if scores is None:
        scores = np.array(
            Caller(n_jobs, verbose).map(
                _scores, [(selector, X, target.labels, order) for order in orders]
            )
        )
    # The true labels count as one of the shuffles, which keeps the test exact.
    standard = _standardised(np.nan_to_num(scores, posinf=1e100, neginf=-1e100))
    observed, varies = standard[0] - 1e-6, standard.any(axis=0)
    pooled, largest = np.sort(standard[:, varies], axis=None), np.sort(standard.max(axis=1))
    pvalues = np.where(varies, 1 - np.searchsorted(pooled, observed) / max(len(pooled), 1), 1.0)
    familywise = np.where(varies, 1 - np.searchsorted(largest, observed) / len(largest), 1.0)
    qvalues = pvalues.copy()  # a column that no shuffle moves is no test
    qvalues[varies] = stats.false_discovery_control(pvalues[varies])
    return PermutationTest(scores[0], pvalues, qvalues, familywise)
