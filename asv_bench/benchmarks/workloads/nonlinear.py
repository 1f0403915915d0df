import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import datasets, decomposition, manifold, neighbors

import fastfs
from fastfs._core.threads import Workers
from fastfs._engines.neighbours import Index

from .base import Timed, Workload, agree_to, classes, real


def roll(n):
    return datasets.make_swiss_roll(n, random_state=0)


def same_up_to_sign(ours, theirs, *data):
    return abs(abs(ours) - abs(theirs)).max() <= 1e-4 * abs(theirs).max()


def unrolled(Z, X, t):
    """How well the best axis follows the position along the roll, or the label."""
    return max(
        abs(np.corrcoef(axis.argsort().argsort(), t.argsort().argsort())[0, 1]) for axis in Z.T
    )


def neighbour_accuracy(Z, X, y):
    return np.mean(y[neighbors.NearestNeighbors(n_neighbors=1).fit(Z).kneighbors()[1][:, 0]] == y)


def spread_out(Z, X, y):
    """The share of rows with a place of their own, on a grid of 1,000 x 1,000."""
    return len(np.unique((Z / np.ptp(Z, axis=0)).round(3), axis=0)) / len(Z)


def embed(name, data, ours, peer, target=None, agree=same_up_to_sign, quality=unrolled):
    return Workload(
        name,
        data,
        lambda X, y: getattr(fastfs, ours[0])(**ours[1]).fit_transform(X),
        quality,
        "scikit-learn",
        lambda X, y: peer().fit_transform(X),
        agree,
        target,
    )


def new_rows(name, data, ours, peer):
    def fitted():
        X, _ = data()
        return X[1::2], getattr(fastfs, ours[0])(**ours[1]).fit(X[::2]), peer().fit(X[::2])

    return Workload(
        name,
        fitted,
        lambda X, ours, theirs: ours.transform(X),
        lambda Z, *data: Z.var(),
        "scikit-learn",
        lambda X, ours, theirs: theirs.transform(X),
        lambda ours, theirs, *data: (
            np.median(abs(abs(ours) - abs(theirs))) < 1e-4 * abs(theirs).max()
        ),
    )


def distances(n):
    X, y = classes(n, 50)
    return squareform(pdist(X)), y


def stress(Z, X, y):
    return -np.sum((pdist(Z) - pdist(X)) ** 2)


def clusters(n, p):
    """Ten clusters on a curved five-dimensional sheet."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 10, n)
    latent = rng.normal(size=(10, 5))[y] + 0.4 * rng.normal(size=(n, 5))
    return np.tanh(latent @ rng.normal(size=(5, p)) / 2) + 0.1 * rng.normal(size=(n, p)), y


def som_errors(codebook, X):
    apart = cdist(X, codebook)
    first, second = np.argsort(apart, axis=1)[:, :2].T
    torn = np.maximum(abs(first // 20 - second // 20), abs(first % 20 - second % 20)) > 1
    return apart.min(axis=1).mean(), torn.mean()


def by_python_som(X, y):
    from python_som import SOM

    som = SOM(20, 20, X.shape[1], neighborhood_radius=5, random_seed=0)
    som.weight_initialization("linear", data=X)
    som.train(X, 10, mode="batch")
    return som.get_weights().reshape(400, -1)


def by_ugtm(X, y):
    import ugtm

    return ugtm.runGTM(X, k=16, m=4, niter=50).matMeans


def helix(n, p):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 4 * np.pi, n)
    X = rng.normal(0, 0.1, (n, p))
    X[:, :3] += np.column_stack([np.cos(t), np.sin(t), t / 2])
    return X, t


def by_princurve(X, t):
    script = """
    x <- as.matrix(read.table(commandArgs(TRUE)[1])); library(princurve)
    took <- system.time(fit <- principal_curve(x, approx_points = 100, df = 13))[["elapsed"]]
    cat(took, fit$dist / nrow(x))"""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder) / "X", X)
        output = subprocess.check_output(
            ["Rscript", "-e", script.strip().replace("\n", ";"), Path(folder) / "X"], text=True
        )
    return Timed(*map(float, output.split()))


RBF = (
    ("KernelPCA", {"n_components": 5, "kernel": "rbf"}),
    partial(decomposition.KernelPCA, 5, kernel="rbf", random_state=0),
)
ISOMAP = ("Isomap", {}), partial(manifold.Isomap, n_neighbors=10)
LLE = ("LLE", {}), partial(manifold.LocallyLinearEmbedding, n_neighbors=10, random_state=0)
EIGENMAPS = (
    ("LaplacianEigenmaps", {}),
    partial(manifold.SpectralEmbedding, n_neighbors=11, random_state=0),
)
BY_CLASS = {"agree": None, "quality": neighbour_accuracy}


def classical(**options):
    return ("ClassicalMDS", options), lambda: manifold.ClassicalMDS(**options)


def smacof(label, data, target=None):
    peer = partial(manifold.MDS, init="classical_mds", n_init=1)
    return embed(f"SMACOF, {label}", data, ("MDS", {}), peer, target, None, stress)


def som(n, p, target=None):
    return Workload(
        f"SOM, 20 x 20, 10 epochs, {n:,} x {p}",
        partial(clusters, n, p),
        # The peer's schedule ends at about this width.
        lambda X, y: fastfs.SOM((20, 20), n_epochs=10, final_sigma=1.7).fit(X).codebook_,
        lambda codebook, X, y: -som_errors(codebook, X)[0],
        "python-som",
        by_python_som,
        lambda ours, theirs, X, y: (
            np.array(som_errors(ours, X)) <= np.array(som_errors(theirs, X)) + 0.01
        ).all(),
        target,
    )


def gtm(n, p, target=None):
    return Workload(
        f"GTM, 16 x 16, 50 steps, {n:,} x {p}",
        partial(clusters, n, p),
        lambda X, y: fastfs.GTM((16, 16), basis_shape=(4, 4), max_iter=50, tol=0).fit_transform(X),
        neighbour_accuracy,
        "ugtm",
        by_ugtm,
        target=target,
    )


def curve(n, p, target=None):
    return Workload(
        f"principal curve, helix, {n:,} x {p}",
        partial(helix, n, p),
        lambda X, t: fastfs.PrincipalCurve().fit(X).error_,
        lambda error, X, t: -error,
        "R's princurve",
        by_princurve,
        target=target,
    )


MANIFOLDS = [
    embed("kernel PCA, 8,000 x 50", partial(classes, 8000, 50), *RBF, 3),
    embed("kernel PCA, Isolet", partial(real, "Isolet"), *RBF),
    embed("kernel PCA, 100 x 20", partial(classes, 100, 20), *RBF),
    embed("classical MDS, 4,000 x 50", partial(classes, 4000, 50), *classical(), 20),
    embed(
        "classical MDS, 4,000 precomputed",
        partial(distances, 4000),
        *classical(metric="precomputed"),
        20,
    ),
    smacof("digits", partial(datasets.load_digits, return_X_y=True), 15),
    smacof("911 x 23", partial(clusters, 911, 23)),
    Workload(
        "10-neighbour graph, 30,000 x 50",
        partial(classes, 30_000, 50),
        lambda X, y: Index(X, Workers()).among_themselves(10)[1],
        lambda lengths, X, y: -lengths.mean(),
        "scikit-learn",
        lambda X, y: neighbors.NearestNeighbors(n_neighbors=10).fit(X).kneighbors()[0],
        agree_to(1e-9),
        3,
    ),
    embed("Isomap, swiss roll of 5,000", partial(roll, 5000), *ISOMAP, 4),
    embed("Isomap, Isolet", partial(real, "Isolet"), *ISOMAP),
    embed("LLE, swiss roll of 30,000", partial(roll, 30_000), *LLE, 4, None),
    embed("LLE, 4,003 x 29", partial(clusters, 4003, 29), *LLE, **BY_CLASS),
    embed("LLE, 7,001 x 5", partial(classes, 7001, 5), *LLE, **BY_CLASS),
    embed("LLE, COIL20", partial(real, "COIL20"), *LLE, None, None, spread_out),
    embed("eigenmaps, swiss roll of 30,000", partial(roll, 30_000), *EIGENMAPS, 2, None),
    embed("eigenmaps, 6,001 x 40", partial(clusters, 6001, 40), *EIGENMAPS, **BY_CLASS),
    new_rows("kernel PCA transform, 4,000 x 50", partial(classes, 8000, 50), *RBF),
    new_rows("Isomap transform, 2,500 rows", partial(roll, 5000), *ISOMAP),
    new_rows("LLE transform, 2,500 rows", partial(roll, 5000), *LLE),
]
MAPS = [
    som(20_000, 50, 6),
    som(7013, 131),
    gtm(5000, 50, 5),
    gtm(11_003, 17),
    gtm(601, 1009),
    curve(20_000, 3, 10),
    curve(7013, 11),
]
