"""The two halves of a principal curve's fit: projection onto a polyline, and spline smoothing."""

import functools
from typing import Any

import numpy as np
from scipy import linalg
from scipy.interpolate import BSpline

from fastfs._core.threads import Workers, spans
from fastfs._engines.centred import Centred
from fastfs._kernels.maps import bin_linearly, project_on_segments

N_SEGMENTS = 128


def arc_lengths(vertices: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(vertices, axis=0), axis=1)))


def points_at(vertices: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The points at these arc lengths, straight on past the ends."""
    arcs = arc_lengths(vertices)
    segments = np.clip(np.searchsorted(arcs, wanted) - 1, 0, len(arcs) - 2)
    shares = (wanted - arcs[segments]) / (np.diff(arcs)[segments] + 1e-300)
    return vertices[segments] + shares[:, None] * np.diff(vertices, axis=0)[segments]


def _blocks(Z: Centred) -> list[slice]:
    return spans(Z.shape[0], np.clip((1 << 18) // Z.shape[1], 16, 2048))


def _rows(Z: Centred, rows: slice) -> np.ndarray:
    return np.ascontiguousarray(Z.block(rows, slice(None)))


def project(
    Z: Centred, vertices: np.ndarray, closed: bool, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's arc length and squared distance. An open curve runs on straight past its ends."""
    arcs, steps = arc_lengths(vertices), np.diff(vertices, axis=0)
    lengths, n = np.diff(arcs), Z.shape[0]
    limits = np.array([1 / (lengths**2 + 1e-300), np.zeros(len(steps)), np.ones(len(steps))])
    if not closed:  # but not so far that an end could reach across to another part of the data
        reach = 0.05 * arcs[-1] / (lengths[[0, -1]] + 1e-300)
        limits[1, 0], limits[2, -1] = -reach[0], 1 + reach[1]
    starts, steps = np.ascontiguousarray(vertices[:-1].T), np.ascontiguousarray(steps.T)
    places, squares = np.empty((n, 2)), np.empty(n)

    def work(rows: slice) -> None:
        project_on_segments(
            _rows(Z, rows),
            starts,
            steps,
            limits,
            np.empty((2, len(lengths))),
            places[rows],
            squares[rows],
        )

    workers.run(work, _blocks(Z), n * len(lengths) * (0.5 + 0.1 * Z.shape[1]))
    segments = places[:, 0].astype(np.intp)
    return arcs[segments] + places[:, 1] * lengths[segments], squares


@functools.lru_cache(16)
def _splines(n_knots: int, closed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Cubic B-splines at the vertices, and the penalty on their second differences."""
    at = np.linspace(0, n_knots, max(N_SEGMENTS, 2 * n_knots) + 1)
    basis = BSpline.design_matrix(at, np.arange(-3.0, n_knots + 4), 3).toarray()
    if closed:
        basis[:, :3] += basis[:, -3:]
        basis, identity = basis[:, :-3], np.eye(n_knots)
        bends = np.roll(identity, 1, axis=1) - 2 * identity + np.roll(identity, -1, axis=1)
    else:
        bends = np.diff(np.eye(n_knots + 3), 2, axis=0)
    return basis, bends.T @ bends


def smooth(
    Z: Centred, weights: Any, shares: np.ndarray, df: float, closed: bool, workers: Workers
) -> np.ndarray:
    """Vertices of the penalised spline of the rows on ``shares`` in [0, 1], whose trace is df."""
    basis, penalty = _splines(max(24, int(1.5 * df) // 8 * 8 + 8), closed)
    totals = np.zeros((len(basis), Z.shape[1] + 2))

    def add_up(rows: slice) -> np.ndarray:
        bands, sums = np.zeros((2, len(basis))), np.zeros((len(basis), Z.shape[1]))
        bin_linearly(_rows(Z, rows), weights[rows], shares[rows] * (len(basis) - 1), bands, sums)
        return np.hstack([bands.T, sums])

    workers.run(add_up, _blocks(Z), 3 * Z.shape[0] * Z.shape[1], fold=totals.__iadd__)
    beside = (basis[:-1].T * totals[:-1, 1]) @ basis[1:]
    fit = (basis.T * totals[:, 0]) @ basis + beside + beside.T
    # In the basis that diagonalises both, each direction is kept by f / (f + lambda (1 - f)).
    both = fit + (penalty + 1e-10 * np.eye(len(fit))) * (fit.trace() / penalty.trace())
    fitted, directions = linalg.eigh(fit, both, check_finite=False)
    fitted, strengths = fitted.clip(0, 1), np.geomspace(1e7, 1e-5, 97)[:, None]
    traces = (fitted / (fitted + strengths * (1 - fitted))).sum(axis=1)
    strength = np.exp(np.interp(df, traces, np.log(strengths[:, 0])))
    coefficients = (
        directions.T @ (basis.T @ totals[:, 2:]) / (fitted + strength * (1 - fitted))[:, None]
    )
    return basis @ (directions @ coefficients)
