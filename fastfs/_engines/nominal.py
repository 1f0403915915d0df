"""Codes for nominal columns, with identifiers and free text judged against chance."""

from typing import Any

import numpy as np
from scipy import special

from fastfs._core.arrays import compact
from fastfs._core.target import Target

_FOLDS = 5
_SEED = 0x5EED_F01D  # not one that may have shuffled the user's rows
_CHANCE = 1e-3


def n_quantile_bins(n_rows: int) -> int:
    """Bins that leave a two-way table enough rows in each cell."""
    return int(np.clip(round(n_rows ** (1 / 3)), 2, 10))


def as_classes(target: Target, n_bins: int | None = None) -> np.ndarray:
    """Class codes; a quantity is cut into quantile bins."""
    if target.n_classes:
        return target.values
    _, places, counts = np.unique(target.values, return_inverse=True, return_counts=True)
    n_bins = n_bins or n_quantile_bins(len(places))
    if len(counts) <= n_bins:
        return places
    return compact(n_bins * (2 * np.cumsum(counts) - counts) // (2 * len(places)))[places]


def too_many_levels(n_levels: Any, n_rows: int) -> Any:
    """So few rows share a level that counts would show a link with y where there is none."""
    rows_per_level = n_rows / np.maximum(n_levels, 1)
    return (
        ((n_levels > 4) & (rows_per_level < 2))
        | ((n_levels > 12) & (rows_per_level < 10))
        | ((n_levels > 32) & (rows_per_level < 50))
    )


def honest_codes(
    values: np.ndarray, classes: np.ndarray, most: float = np.inf, together: Any = None
) -> np.ndarray:
    """Codes of one nominal column, condensed if it has too many levels or more than ``most``."""
    codes = compact(values)
    n_levels = codes.max() + 1
    return (
        condense(codes, classes, together)
        if n_levels > most or too_many_levels(n_levels, len(codes))
        else codes
    )


def condense(codes: np.ndarray, classes: np.ndarray, together: Any = None) -> np.ndarray:
    """Recode each row by the class that its level favours among the rows of other folds.

    A postcode that tells something keeps most of it in a few levels. A column that does
    not beat chance becomes constant. Rows with one code in ``together`` share a fold.
    """
    n, n_classes, n_levels = len(codes), classes.max() + 1, codes.max() + 1
    priors = np.bincount(classes) / n
    folds = (np.random.default_rng(_SEED).permutation(n) if together is None else together) % _FOLDS
    if not _beats_chance(codes, classes, folds):
        return np.zeros(n, np.intp)
    guesses = np.full(n, n_classes)  # for levels that the other folds lack
    for fold in range(_FOLDS):
        held = folds == fold
        cells, counts = np.unique(codes[~held] * n_classes + classes[~held], return_counts=True)
        levels, labels = np.divmod(cells, n_classes)
        order = np.lexsort((counts / priors[labels], levels))
        best = order[np.diff(levels[order], append=n_levels) != 0]
        favoured = np.full(n_levels, n_classes)
        favoured[levels[best]] = labels[best]
        guesses[held] = favoured[codes[held]]
    return compact(guesses)


def _beats_chance(codes: np.ndarray, classes: np.ndarray, folds: np.ndarray) -> bool:
    """Whether rows of one level, in different folds, share a class more often than by chance."""

    def others_alike(keys: np.ndarray) -> np.ndarray:
        """For each row, the rows of other folds with its key."""
        keys = compact(keys)
        parts = keys * _FOLDS + folds
        return np.bincount(keys)[keys] - np.bincount(parts)[parts]

    matchable = others_alike(classes) > 0  # a class within one fold would only add to the doubt
    if not matchable.any():
        return False
    codes, classes, folds = codes[matchable], compact(classes[matchable]), folds[matchable]
    priors, n_classes = np.bincount(classes) / len(classes), classes.max() + 1
    n_others, n_matches = others_alike(codes), others_alike(codes * n_classes + classes)
    weights, rates = 1 / np.bincount(codes)[codes], priors[classes]
    # A match in a rare class counts for more. A pair's term has variance classes - 1.
    surplus = weights @ (n_matches / rates - n_others) / 2
    variance = weights**2 @ n_others / 2 * (n_classes - 1)
    cubes = weights**3 @ n_others / 2 * (np.sum(1 / priors) - 3 * n_classes + 2)
    triangles = weights**3 @ n_others**2 * (n_classes - 1)
    if surplus <= 0 or not variance:
        return False
    # The tail is that of a chi-squared with the same variance and skew.
    dof = 8 * variance**3 / (max(cubes, 0) + triangles) ** 2
    return bool(special.chdtrc(dof, dof + surplus * np.sqrt(2 * dof / variance)) < _CHANCE)
