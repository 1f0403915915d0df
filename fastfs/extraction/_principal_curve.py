"""The principal curve of Hastie and Stuetzle."""

from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastfs._core.notices import silence, warn
from fastfs._core.params import FLAG, LIST, NONE, number, one_of
from fastfs._core.progress import progress_bar
from fastfs._core.table import read_table
from fastfs._core.target import read_weights
from fastfs._core.threads import Workers, serial_blas
from fastfs._engines import curves
from fastfs._engines.centred import Centred
from fastfs._engines.neighbours import Index
from fastfs._engines.points import hash_rows, squared_norms
from fastfs.extraction._base import Extractor
from fastfs.extraction._graph import Isomap
from fastfs.extraction._maps import principal_frame

_SAMPLE = 1000
_LADDER = (4, 6, 9, 13, 19, 28, 40)
_MARGIN = 0.03  # nats a row that a freer curve, or the second start, must save


class _Fit(NamedTuple):
    vertices: np.ndarray
    error: float
    df: float
    n_iter: int


def _briefest(
    ladders: list[list[_Fit]], few: Centred, masses: np.ndarray, closed: bool, sampled: float
) -> _Fit:
    """The curve that needs the fewest nats for a row: its place, its offset and the curve itself.

    Any wiggle lowers the error, but one that only fills space lengthens the curve as much.
    ``few`` is the share ``sampled`` of the rows.
    """
    # Offsets are charged for the dimensions that they fill, which the closest curve shows best.
    closest = min((fit for ladder in ladders for fit in ladder), key=lambda fit: fit.error)
    arcs = curves.project(few, closest.vertices, closed, few.workers)[0]
    shares, (n, p) = masses / masses.sum(), few.shape
    rooted = (few.X - curves.points_at(closest.vertices, arcs)) * np.sqrt(shares)[:, None]
    products = rooted.T @ rooted if n > p else rooted @ rooted.T
    dimensions = max(1 / (np.sum((products / (products.trace() + 1e-300)) ** 2) or 1), 2)
    total = shares @ squared_norms(few.X) + 1e-300
    # All the rows share a parameter's nats, but it flatters the error on the sample more.
    price = (sampled * np.log(n / sampled) + 1 - sampled) / (2 * n)

    def cost(fit: _Fit) -> float:
        along = np.log(curves.arc_lengths(fit.vertices)[-1] + 1e-150)
        offset = (dimensions - 1) * np.log(fit.error + 1e-9 * total) / 2
        return along + offset + fit.df * dimensions * price

    def better(first: _Fit, second: _Fit) -> _Fit:
        return second if cost(second) < cost(first) - _MARGIN else first

    return reduce(better, (reduce(better, ladder) for ladder in ladders))


class PrincipalCurve(Extractor):
    """A smooth curve through the middle of the data (Hastie and Stuetzle 1989).

    From the first principal component, it alternates between projecting the rows onto the curve
    and smoothing them along it with a cubic spline. Where the order along a neighbour graph gives
    a much better start, as on a tight coil, it takes that. A step takes O(np) time.

    Parameters
    ----------
    df : float or "auto", default="auto"
        The spline's degrees of freedom; 2 is a line. "auto" takes the value that describes the
        rows most briefly, counting the error, the length and the freedom.
    closed : bool, default=False
    init : array of shape (n_points, n_features), optional
        Points along a curve to start from.
    max_iter : int, default=30
    tol : float, default=1e-3
        Stop when a step changes the error by less than this share.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    curve_ : ndarray of shape (n_vertices, n_features)
    length_, df_ : float
    error_ : float
        The mean squared distance from the rows to the curve.
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np
    >>> t = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    >>> round(PrincipalCurve(closed=True).fit(np.column_stack([np.cos(t), np.sin(t)])).length_, 1)
    6.3
    """

    _rules = {"df": one_of("auto") | number(2, 500), "closed": FLAG, "init": NONE | LIST}
    _takes_sparse = True

    def __init__(
        self,
        df: float | str = "auto",
        *,
        closed: bool = False,
        init: Any = None,
        max_iter: int = 30,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.df = df
        self.closed = closed
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to X, an array, data frame or sparse matrix. y is ignored."""
        table, workers = self._start_fit(X), Workers(self.n_jobs)
        (n, p), weights = table.shape, read_weights(sample_weight, table.shape[0])
        weights = np.ones(n) if weights is None else weights
        mean = principal_frame(table, 1, workers, weights)[0]
        Z = Centred(table.values, mean[None], workers)

        # The start and the freedom are found on a sample, in which copies of a row are one row.
        rows = np.flatnonzero(weights)
        rows = (
            rows
            if len(rows) <= _SAMPLE
            else np.sort(np.random.default_rng(0).choice(rows, _SAMPLE, replace=False))
        )
        sample = np.ascontiguousarray(
            Centred(table.values[rows], mean[None], workers).block(slice(None), slice(None))
        )
        _, firsts, places = np.unique(hash_rows(sample), return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        sample, masses = sample[firsts[order]], np.bincount(places, weights[rows])[order]
        with serial_blas(), progress_bar(self.verbose, None, "steps") as advance:
            few = Centred(sample, np.zeros((1, p)), workers)
            ladders = [
                self._climb(few, masses, arcs, carry=place == 0 and self.init is None)
                for place, arcs in enumerate(self._starts(few, masses, mean))
            ]
            best = _briefest(
                ladders, few, masses, self.closed, len(rows) / np.count_nonzero(weights)
            )
            arcs = curves.project(Z, best.vertices, self.closed, workers)[0]
            best, _ = self._alternate(
                Z,
                weights,
                arcs,
                best.df,
                curves.arc_lengths(best.vertices)[-1],
                self.max_iter,
                advance,
            )
        if best.n_iter == self.max_iter and self.tol > 0:
            message = (
                f"The principal curve took all of max_iter={self.max_iter} steps. "
                "Raise it, or check that the rows lie along a curve."
            )
            warn(message, ConvergenceWarning, stacklevel=2)
        self._mean, self._vertices, self.curve_ = mean, best.vertices, mean + best.vertices
        self.length_, self.error_ = float(curves.arc_lengths(best.vertices)[-1]), best.error
        self.df_, self.n_iter_, self.n_components_ = best.df, best.n_iter, 1
        return self

    def _starts(self, few: Centred, masses: np.ndarray, mean: np.ndarray) -> list[np.ndarray]:
        """Positions to start from: any scale for an open curve, and in [0, 1] for a closed one."""
        sample = few.X
        if self.init is not None:
            given = read_table(self.init, min_rows=2).dense_if_frame()
            given.require_dense("init")
            given.require_finite()
            if given.shape[1] != sample.shape[1]:
                raise ValueError(f"init has {given.shape[1]} columns, but X has {sample.shape[1]}.")
            vertices = np.vstack([given.values, given.values[: int(self.closed)]]) - mean
            return [
                curves.project(few, vertices, self.closed, few.workers)[0]
                / (curves.arc_lengths(vertices)[-1] or 1)
            ]
        maps = [sample @ principal_frame(read_table(sample), 2, few.workers, masses)[1].T]
        if (k := min(len(sample) // 6, 6)) > 1:
            # Local means pull stray rows in, which could otherwise link two turns of a coil.
            others = Index(sample, few.workers).among_themselves(k)[0]
            thinned = sum((sample[rows] for rows in others.T), sample) / (k + 1)
            with silence():
                isomap = Isomap(n_neighbors=max(k - 1, 2), n_landmarks=30, n_jobs=1)
                maps.append(isomap.fit(thinned).embedding_)
        if not self.closed:
            return [plane[:, 0] for plane in maps]
        return [
            np.arctan2(*(plane / (plane.std(axis=0) + 1e-300)).T[::-1]) / (2 * np.pi) % 1
            for plane in maps
        ]

    def _climb(self, few: Centred, masses: np.ndarray, arcs: np.ndarray, carry: bool) -> list[_Fit]:
        """A few steps at each of a rising series of freedoms.

        With ``carry`` each goes on from the last, so that a straight start bends before it wiggles.
        Otherwise each starts afresh, as a stiff curve would spoil an order that is right already.
        """
        most = max(len(masses) / 6, 4 if len(masses) < 18 else 6)
        ladder = [df for df in _LADDER if df <= most] if self.df == "auto" else [float(self.df)]
        fits, length = [], 1.0
        for df in ladder:
            fit, moved = self._alternate(
                few, masses, arcs, df, length, min(3, self.max_iter), lambda: None
            )
            fits.append(fit)
            if carry:
                arcs, length = moved, curves.arc_lengths(fit.vertices)[-1]
        return fits

    def _alternate(
        self,
        Z: Centred,
        weights: Any,
        arcs: Any,
        df: float,
        length: float,
        n_steps: int,
        advance: Any,
    ) -> tuple[_Fit, np.ndarray]:
        error, counted = np.inf, weights > 0
        for n_iter in range(1, n_steps + 1):  # noqa: B007
            low, high = (0, length) if self.closed else (arcs[counted].min(), arcs[counted].max())
            vertices = curves.smooth(
                Z, weights, (arcs - low) / (high - low or 1), df, self.closed, Z.workers
            )
            arcs, squares = curves.project(Z, vertices, self.closed, Z.workers)
            previous = error
            error = float(weights @ squares / weights.sum())
            length = curves.arc_lengths(vertices)[-1]
            advance()
            if abs(previous - error) <= self.tol * error + 1e-14 * length**2:
                break
        return _Fit(vertices, error, df, n_iter), arcs

    def transform(self, X: Any) -> np.ndarray:
        """The arc length of each row's nearest point on the curve."""
        table = self._read(self._new_rows(X))
        table.require_finite()
        Z = Centred(table.values, self._mean[None], self._workers)
        return curves.project(Z, self._vertices, self.closed, Workers(self.n_jobs))[0].astype(
            table.float_dtype
        )[:, None]

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The points at these arc lengths: wrapped if the curve is closed, else straight on."""
        Z = self._read_components(X)
        wanted = Z[:, 0] % (self.length_ or 1) if self.closed else Z[:, 0]
        return (self._mean + curves.points_at(self._vertices, wanted)).astype(Z.dtype)
