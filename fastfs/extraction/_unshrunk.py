"""Solving with a matrix of correlations in which some columns may be redundant, or all but.

A column's rest is what it adds to the others, as a duration does to a time of starting.
"""

from typing import Any

import numpy as np
from scipy import linalg, special

from fastfs._core.chunks import reduce_rows, stack_rows
from fastfs._core.threads import spans
from fastfs._engines.centred import Centred
from fastfs._engines.points import dense

_BLURRED, SINGULAR = 1e-8, 1e-11  # of a column's variance
_SAMPLED, _BATCH_CELLS = 256, 1 << 24
_CANCELLED = 1e-3  # of a row's terms
_CHANCE = 1e-6
FLAT = 1e-6  # of its variance, for what has none inside the classes
_APART = 10  # spreads
_OF_PRODUCTS = 3e-8  # the spread that R's rounding can hide
_LEAST_ROUNDING = 1e-13  # that R's own leaves in a rest


def solve_unshrunk(
    R: np.ndarray, right: np.ndarray, blur: np.ndarray, Z: Centred | None
) -> np.ndarray:
    """Solve with redundant columns left out. ``blur`` is the rounding of each row of ``right``.

    R holds the products of Z. If that is given, it is asked for the digits that R has lost.
    """
    factor, order, rank, _ = linalg.lapack.dpstrf(R, tol=SINGULAR, lower=True)
    order, varies = order - 1, R.diagonal() > 0
    n_firm = np.count_nonzero(factor.diagonal()[:rank] ** 2 > _BLURRED)
    if Z is not None and 0 < n_firm < np.count_nonzero(varies):
        firm, weak = order[:n_firm], order[n_firm:][varies[order[n_firm:]]]
        rests = _rests(R, factor, firm, weak)
        if (real := _are_real(rests, right, Z)).any():
            real[: rank - n_firm] = True  # R itself shows these, if blurred
            return _solve_with_rests(R, right, blur, Z, firm, rests[:, real])
    solved, kept, dropped = np.zeros_like(right), order[:rank], order[rank:]
    if rank:
        solved[kept] = _solve(factor, right[kept])
    if 0 < rank < len(R):
        # A rest without spread still counts if the classes lie far apart in it. Chance gives it
        # a share of their distance in the kept columns.
        gaps = right[dropped] - R[dropped] @ solved
        leads = (abs(gaps) / (1 + np.sqrt(abs(np.vecdot(right.T, solved.T))))).max(axis=1)
        if (may := leads > _APART * _OF_PRODUCTS).any():
            rests, gaps = _rests(R, factor, kept, dropped[may]), gaps[may]
            shown = abs(np.vecdot(R[dropped[may]], rests.T))
            spreads = np.sqrt(shown) + (_OF_PRODUCTS + blur) @ abs(rests)
            variances = np.maximum(spreads**2, FLAT * np.mean(gaps**2, axis=1))
            solved += rests @ (gaps * ((leads[may] > _APART * spreads) / variances)[:, None])
    return solved


def _rests(R: np.ndarray, factor: np.ndarray, kept: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The weights, as columns, that take from each of ``others`` what the kept columns give."""
    rests = np.zeros((len(R), len(others)))
    rests[others, np.arange(len(others))] = 1
    rests[kept] = -_solve(factor, R[np.ix_(kept, others)])
    return rests


def _solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    return linalg.lapack.dpotrs(factor[: len(right), : len(right)], right, lower=True)[0]


def _rounding_of(rests: np.ndarray, Z: Any) -> np.ndarray:
    of_cell = 2.0 ** (-23 if Z.X.dtype == np.float32 else -52)
    return of_cell * (1 + abs(Z.centres).max(axis=0) * Z.scale) @ abs(rests)


def _are_real(rests: np.ndarray, right: np.ndarray, Z: Any) -> np.ndarray:
    """Which rests are more than rounding, as of a total that was written with six decimals.

    Either the classes differ in them far beyond chance, or only outlying rows make them seem small.
    """
    gaps, rounding = rests.T @ right, np.maximum(_rounding_of(rests, Z), _LEAST_ROUNDING)
    if not (real := abs(gaps).max(axis=1) > rounding).any():
        return real
    n, counts = len(Z.codes), np.bincount(Z.codes, minlength=right.shape[1])
    sampled = slice(None, None, n // _SAMPLED + 1)
    rows = reduce_rows(Z.X[sampled], dense, stack_rows)
    steps = np.diff(rows.astype(np.float64), axis=0) * Z.scale
    moves = steps @ rests
    variances = np.mean(moves**2, axis=0) / 2
    within = np.mean((moves - np.diff(gaps.T[Z.codes[sampled]], axis=0)) ** 2, axis=0) / 2
    between = (gaps - gaps @ counts[:, None] / n) ** 2 @ counts
    dof = len(counts) - 1  # Fisher's test. Successive steps share a row, so each counts for half.
    parting = between > within * dof * special.fdtri(dof, len(steps) / 2, 1 - _CHANCE)
    ordinary = np.mean(abs(moves) > _CANCELLED * abs(steps) @ abs(rests), axis=0) > 0.5
    return real & (variances > rounding**2) & (parting | ordinary)


def _solve_with_rests(
    R: np.ndarray,
    right: np.ndarray,
    blur: np.ndarray,
    Z: Centred,
    firm: np.ndarray,
    rests: np.ndarray,
) -> np.ndarray:
    """Solve on the firm columns and ``Z @ rests``, magnified as far as their rounding allows."""
    batches = spans(rests.shape[1], max(_BATCH_CELLS // Z.shape[0], 16))
    images = np.hstack([Z.through_rows(rests[:, some]) for some in batches]) / Z.shape[0]
    spreads = np.sqrt(abs(np.vecdot(rests.T, images.T)))
    gaps, rounding = rests.T @ right, _rounding_of(rests, Z)
    units = np.maximum(spreads, np.minimum(rounding / SINGULAR**0.5, 1))
    between = np.mean(gaps**2, axis=1)
    flat = spreads**2 < SINGULAR * between  # these are treated as such a column is
    units[flat] = np.sqrt(FLAT * between[flat])
    rests, images = rests / units, images / units
    products = np.block([[R[np.ix_(firm, firm)], images[firm]], [images[firm].T, rests.T @ images]])
    places = len(firm) + np.flatnonzero(flat)
    products[places, places] = 1
    blur = np.concatenate([blur[firm], rounding / units])
    found = solve_unshrunk(products, np.vstack([right[firm], gaps / units[:, None]]), blur, None)
    solved = rests @ found[len(firm) :]
    solved[firm] += found[: len(firm)]
    return solved
