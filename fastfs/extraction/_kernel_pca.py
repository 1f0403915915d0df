"""Kernel principal component analysis."""

from functools import cache
from typing import Any

import numpy as np
from scipy import linalg, sparse

from fastfs._core.limits import require_memory
from fastfs._core.params import FLAG, NONE, NUMBER, POSITIVE, Rule, integer, one_of
from fastfs._core.table import Table
from fastfs._core.threads import even_spans, spans
from fastfs._engines.dense_eigen import fix_signs
from fastfs._engines.eigen import prefers_dense, top_eigenpairs
from fastfs._engines.filling import affine_rows
from fastfs._engines.origin import moved_to, origin_of
from fastfs._engines.points import (
    Coordinates,
    Points,
    block_products,
    check_symmetric,
    dense,
    squared_distances,
    squared_norms,
)
from fastfs._engines.symmetric import centred_spectrum
from fastfs._kernels.exponential import exponentiate
from fastfs.extraction._embedding import Embedding, warn_of_lost_components

_LANDMARKS = 1000
_LEAST_RIDGE = 1e-13  # of the kernel's trace: less is lost in its rounding
_MOST_POINTERS = 1 << 24


class KernelPCA(Embedding):
    """PCA in the feature space of a kernel (Schoelkopf et al. 1998).

    An exact fit takes O(n^2 p) time and holds half of an n x n matrix. With m landmarks it takes
    O(n m (m + p)) time and O(m^2) memory.

    Parameters
    ----------
    n_components : int, optional
        The default is all whose eigenvalue is positive.
    kernel : str or callable, default="linear"
        "linear", "rbf", "poly", "sigmoid", "cosine", "precomputed", or a function of two rows.
    gamma : float, optional
        The default is 1 / n_features.
    degree : float, default=3
    coef0 : float, default=1
    n_landmarks : int, "auto" or None, default="auto"
        Approximate the kernel by this many random rows (Nystroem). "auto" is exact up to 20,000
        rows, and takes 1,000 above. None is always exact.
    alpha : float, default=1.0
        The ridge of the kernel regression that learns the pre-image of a nonlinear kernel.
    fit_inverse_transform : bool, default=False
        Learn the pre-image during ``fit``, and not at its first use.
    n_jobs : int, optional
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    embedding_, eigenvectors_ : ndarray of shape (n_samples, n_components_)
    eigenvalues_ : ndarray of shape (n_components_,)
    gamma_ : float
    n_landmarks_ : int or None

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, y = make_circles(200, factor=0.3, random_state=0)
    >>> Z = KernelPCA(1, kernel="rbf", gamma=4).fit_transform(X)
    >>> len(set(zip(Z[:, 0] > 0, y)))
    2
    """

    _nests = True
    _rules = {
        **Embedding._rules,
        "n_components": NONE | integer(1),
        "kernel": one_of("linear", "rbf", "poly", "polynomial", "sigmoid", "cosine", "precomputed")
        | Rule(callable, "a function"),
        "gamma": NONE | POSITIVE,
        "degree": POSITIVE,
        "coef0": NUMBER,
        "alpha": POSITIVE,
        "fit_inverse_transform": FLAG,
    }
    _looks_up = False
    _basis: Any
    _preimage: Any

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        n_landmarks: int | str | None = "auto",
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "precomputed"

    def _check(self, table: Table, square: bool) -> None:
        table.require_finite()
        if self._precomputed:
            table.require_dense("A precomputed kernel")
            if square and table.shape[0] != table.shape[1]:
                raise ValueError(
                    f"A precomputed matrix must be square, but X has shape {table.shape}."
                )
            if square:
                check_symmetric(table.values)

    @property
    def _keeps_rows(self) -> bool:  # type: ignore[override]
        return self.kernel not in ("linear", "rbf")  # these keep the rows less their mean

    def _kernel(self, A: Any, B: Any) -> np.ndarray:
        """The kernel, less any constant that centring would remove."""
        if callable(self.kernel):
            return np.array([[self.kernel(a, b) for b in dense(B)] for a in dense(A)], np.float64)
        if self.kernel == "rbf":
            K = squared_distances(A, B, -self.gamma_, self._workers)
            # Where the kernel is all but 1, only exp(x) - 1 keeps the digits that matter.
            exponentiate(K.reshape(1, -1), float(self._nearly_flat))
            return K
        K = block_products(A, B, self._workers)
        if self.kernel == "cosine":
            K /= np.sqrt(np.outer(squared_norms(A), squared_norms(B))) + 1e-300
        elif self.kernel != "linear":
            K *= self.gamma_
            K += self.coef0
            if self.kernel == "sigmoid":
                return np.tanh(K, out=K)
            with np.errstate(invalid="ignore", over="ignore"):
                for rows in spans(len(K), 1 + 20_000 / K.shape[1]):  # a small temporary is reused
                    part = K[rows]
                    part[:] = part * part * part if self.degree == 3 else part**self.degree
            if not np.isfinite(K.sum()):
                raise ValueError(
                    "The polynomial kernel is not finite. Rescale X, or use a whole degree."
                )
        return K

    def _against_basis(self, Q: Any) -> np.ndarray:
        if self._precomputed:
            return Q[:, self._basis]
        return self._kernel(self._moved(Q), self._basis)

    def _moved(self, Q: Any) -> Any:
        if self._centre is None:
            return Q
        return moved_to(self._centre, Q if sparse.issparse(self._basis) else dense(Q))

    def _embed(self, points: Points) -> np.ndarray:
        X, n = points.X if isinstance(points, Coordinates) else points.D, len(points)
        k = self.n_components or n
        landmarks = self._draw_landmarks(
            n, _LANDMARKS, 40 if prefers_dense(n, k) else 4 * (not self._precomputed)
        )
        self.gamma_ = self.gamma or 1 / X.shape[1]
        self._centre = None if self._keeps_rows else origin_of(X)
        centred = X if self._centre is None else moved_to(self._centre, X)
        self._nearly_flat = (
            self.kernel == "rbf"
            and all(  # the first row mostly settles it
                self.gamma_ * squared_norms(rows).max() < 1e-3 for rows in (centred[:1], centred)
            )
        )
        chosen = np.arange(n) if landmarks is None else landmarks
        self._basis = (
            chosen if self._precomputed else centred if landmarks is None else centred[chosen]
        )

        if landmarks is None:
            cut = cache(lambda start, stop: centred[start:stop])  # slicing sparse rows is slow

            def block(i: slice, j: slice) -> np.ndarray:
                if self._precomputed:
                    return X[i, j]
                return self._kernel(cut(i.start, i.stop), cut(j.start, j.stop))

            tol = 5e-8 if self._dtype == "float32" else 1e-10  # float32 holds no more than that
            spectrum = centred_spectrum(block, n, k, self._workers, not self._precomputed, tol=tol)
            warn_of_lost_components(spectrum)
            kept = slice(self.n_components or max(int(spectrum.real.sum()), 1))
            self.eigenvalues_ = (spectrum.values * spectrum.real)[kept]
            self._means = spectrum.means
            self._projection = spectrum.projection()[:, kept]
            Z = spectrum.positions()[:, kept]
        else:
            Z = self._embed_by_landmarks(X, landmarks)
        self.eigenvectors_ = Z / np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, 1))
        self._anchors, self._preimage = Z[chosen], None
        if self.fit_inverse_transform:
            self._learn_preimage()
        return Z

    def _embed_by_landmarks(self, X: Any, landmarks: np.ndarray) -> np.ndarray:
        """PCA of all the rows, once they are projected onto the span of the landmarks."""
        K, m, n = self._against_basis(X[landmarks]), len(landmarks), X.shape[0]
        spectrum = centred_spectrum(lambda i, j: K[i, j], m, m, self._workers, keep=False)
        whitening = spectrum.projection()[:, spectrum.values > 1e-10 * spectrum.values[0]]
        totals = np.zeros((m + 1, m))

        def products(rows: slice) -> np.ndarray:
            block = self._against_basis(X[rows]) - spectrum.means
            return np.vstack([block.T @ block, block.sum(axis=0)])

        self._workers.run(
            products, spans(n, 4096), 0.01 * n * m * m, fold=totals.__iadd__, blas=True
        )
        shift, k = totals[-1] / n, self.n_components or whitening.shape[1]
        values, turn = top_eigenpairs(
            whitening.T @ (totals[:-1] - n * np.outer(shift, shift)) @ whitening,
            min(k, whitening.shape[1]),
        )
        self.eigenvalues_ = np.pad(values.clip(0), (0, k - len(values)))
        self._means = spectrum.means + shift
        self._projection = np.pad(whitening @ turn, ((0, 0), (0, k - len(values))))
        Z = self._place(X)
        signed = fix_signs(Z.copy())
        self._projection *= np.where((signed * Z).sum(axis=0) < 0, -1, 1)
        return signed

    def _place(self, Q: Any) -> np.ndarray:
        m = len(self._means)
        if thin := sparse.issparse(self._basis):  # each strip has a pointer for every column
            width = max(512, m * Q.shape[1] / _MOST_POINTERS)
            strips = [(j, self._basis[j].tocsc()) for j in spans(m, width)]
        else:
            strips = [(j, self._basis[j]) for j in spans(m, 512)]
        height = 256 if thin or Q.shape[1] > 500 else 128

        def place(rows: slice) -> np.ndarray:
            if self._precomputed:
                return (self._against_basis(Q[rows]) - self._means) @ self._projection
            block = self._moved(Q[rows])
            return sum(
                (self._kernel(block, basis) - self._means[j]) @ self._projection[j]
                for j, basis in strips
            )  # type: ignore[return-value]

        cost = m * (3.0 * Q.shape[0] + 0.02 * Q.size * (not self._precomputed))
        blocks = even_spans(Q.shape[0], min(height, max((Q.shape[0] + 1) // 2, 32)))
        return np.concatenate(self._workers.map(place, blocks, cost, blas=True))

    def _learn_preimage(self) -> tuple[np.ndarray, np.ndarray]:
        if self._precomputed:
            raise ValueError("A precomputed kernel has no pre-image: the rows are not known.")
        if self._preimage is None:
            m = len(self._anchors)
            require_memory(
                8 * m * (2 * m * (self.kernel != "linear") + self.n_features_in_),
                "The pre-image",
                "Set n_landmarks.",
            )
            X = dense(self._basis)
            mean = X.mean(axis=0)
            if self.kernel == "linear":
                middle = self._anchors.mean(axis=0)  # of landmarks, which is not quite 0
                weights = np.linalg.lstsq(self._anchors - middle, X - mean)[0]
                mean = mean - middle @ weights
            else:
                K = self._kernel(self._anchors, self._anchors) + self._nearly_flat
                K.flat[:: m + 1] += max(self.alpha, _LEAST_RIDGE * K.trace())
                weights = linalg.solve(K, X - mean, assume_a="sym")
            self._preimage = weights, mean + (0 if self._centre is None else self._centre)
        return self._preimage

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Approximate rows for these components, by kernel ridge regression (Bakir et al. 2004).

        The linear kernel needs no ridge, and gives the rows that PCA does.
        """
        Z = self._read_components(X)
        dual, mean = self._learn_preimage()
        if self.kernel == "linear":
            return affine_rows(Z, dual, mean, self._workers)

        def rows_for(some: slice) -> np.ndarray:
            K = self._kernel(Z[some].astype(np.float64), self._anchors)
            return (K + 1 if self._nearly_flat else K) @ dual + mean

        cost = len(Z) * (3 * len(dual) + 0.02 * dual.size)
        parts = self._workers.map(rows_for, spans(len(Z), 128), cost, blas=True)
        return np.concatenate(parts, dtype=Z.dtype)
