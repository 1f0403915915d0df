import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr
from sklearn import decomposition, manifold
from sklearn.datasets import make_blobs, make_swiss_roll
from sklearn.neighbors import kneighbors_graph

from fastfs import GTM, LLE, MDS, ClassicalMDS, Isomap, KernelPCA, LaplacianEigenmaps
from fastfs._core import limits
from fastfs._core.threads import Workers
from fastfs._engines.graph_eigen import bottom_eigenpairs
from fastfs._engines.neighbours import Index
from fastfs._engines.points import Coordinates
from tests.estimators import neighbour_errors

ROLL, ALONG = make_swiss_roll(700, noise=0.05, random_state=0)
GRAPH = [Isomap, LLE, LaplacianEigenmaps]
EVERY = [*GRAPH, ClassicalMDS, MDS]


def assert_same_up_to_sign(found, expected, tolerance=1e-6):
    signs = np.sign((found * expected).sum(axis=0))
    assert_allclose(found * signs, expected, atol=tolerance * abs(expected).max())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(1100, 2), (333, 17)])
@pytest.mark.parametrize("k", [1, 7])
def test_neighbours_are_exact(shape, form, k, rng):
    X, Q = rng.normal(size=shape), rng.normal(0, 9, (70, shape[1]))
    X[1] = X[0] + 1e-9
    index, apart = Index(form(X), Workers()), cdist(X, X) + np.diag(np.full(len(X), np.inf))
    for (rows, distances), full in [
        (index.among_themselves(k), apart),
        (index.query(form(Q), k), cdist(Q, X)),
    ]:
        np.testing.assert_array_equal(rows, full.argsort(axis=1)[:, :k])
        assert_allclose(distances, np.sort(full, axis=1)[:, :k])


@pytest.mark.parametrize("n", [60, 600])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid", "cosine", "precomputed"])
def test_kernel_pca_equals_scikit_learn(kernel, n, rng):
    X, Q = np.split(rng.normal(0.2, np.linspace(0.3, 1, 6), (n + 20, 6)), [n])
    X, Q = (np.exp(-cdist(X, X)), np.exp(-cdist(Q, X))) if kernel == "precomputed" else (X, Q)
    ours = KernelPCA(3, kernel=kernel).fit(X)
    peer = decomposition.KernelPCA(3, kernel=kernel, eigen_solver="dense").fit(X)
    assert_allclose(ours.eigenvalues_, peer.eigenvalues_)
    assert_same_up_to_sign(ours.transform(Q), peer.transform(Q))
    assert_allclose(ours.transform(X), ours.embedding_, atol=1e-7)


@pytest.mark.parametrize("density", [0.03, 0.5])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "cosine"])
def test_sparse_kernel_pca_equals_dense(kernel, density, rng):
    X = sparse.random_array((551, 90), density=density, format="csr", random_state=rng)
    ours, plain = (KernelPCA(3, kernel=kernel).fit(form[:521]) for form in (X, X.toarray()))
    assert_same_up_to_sign(ours.transform(X), plain.transform(X.toarray()))


@pytest.mark.parametrize("density", [0.03, 0.5])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_sparse_local_products_follow_their_equation(density, offset, rng):
    X = rng.normal(size=(60, 37)) * (rng.random((60, 37)) < density)
    X[:, 5] *= not offset
    X[:, 5] += offset
    X[:3], members = X[3], rng.integers(0, 40, (20, 7))  # copies leave gaps with no cell
    members[0], X[40] = np.arange(7), X[3]
    gaps = X[members] - X[40:, None]
    points = Coordinates(sparse.csr_array(X[:40]))
    for Q in X[40:], sparse.csr_array(X[40:]):
        assert_allclose(points.local_grams(Q, members), gaps @ gaps.mT, atol=1e-12)


def test_sparse_local_products_take_few_rows_at_a_time(rng):
    X = sparse.random_array((900, 4000), density=0.05, format="csr", rng=rng)
    points, members = Coordinates(X), rng.integers(0, 900, (900, 20))
    points.local_grams(X[:1], members[:1])
    tracemalloc.start()
    found = points.local_grams(X, members)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    gaps = X[members[-1]].toarray() - X[-1:].toarray()
    assert_allclose(found[-1], gaps @ gaps.T)
    assert peak < 30e6  # all the gaps would take 86 MB


def test_kernel_pca_hard_cases(rng):
    with pytest.warns(UserWarning, match=r"negative eigenvalue.*%"):
        assert np.isfinite(
            KernelPCA(kernel="sigmoid", gamma=5).fit_transform(rng.normal(size=(7, 3)))
        ).all()
    X = rng.normal(size=(10, 4)) + 5
    default, given = (
        KernelPCA(kernel="rbf", gamma=gamma, alpha=1e-9).fit(X) for gamma in (None, 0.25)
    )
    assert_allclose(default.embedding_, given.embedding_)
    assert_allclose(default.inverse_transform(default.transform(X)), X, atol=1e-4)
    by_function = KernelPCA(kernel=lambda a, b: np.exp(-((a - b) ** 2).sum() / 4)).fit_transform(X)
    assert_allclose(by_function, default.embedding_, atol=1e-8)


def test_eurodist(data):
    D = data.table("classic/eurodist", index_col=0)
    points = data.table("published/eurodist_cmdscale", index_col=0)
    model = ClassicalMDS(metric="precomputed").fit(D)
    assert_allclose(model.eigenvalues_, [19538377.0895, 11856555.3340])
    assert_same_up_to_sign(model.embedding_, points.to_numpy())
    with pytest.warns(UserWarning, match="Dropped 9 negative"):
        ClassicalMDS(21, metric="precomputed").fit(D)


def test_swiss_stresses(data):
    X = data.table("classic/swiss", index_col=0).drop(columns="Fertility")
    assert 0.02 < MDS(stress="nonmetric").fit(X).stress_ <= 0.02339
    assert 0.0038 < MDS(stress="sammon").fit(X).stress_ <= 0.00383  # MASS stops a little sooner


def test_stress_is_the_objective_and_never_rises(rng):
    D, W = squareform(pdist(rng.normal(size=(5, 4)))), squareform(np.r_[0, rng.uniform(1, 2, 9)])
    with pytest.warns(UserWarning, match="max_iter"):
        fits = [
            MDS(metric="precomputed", max_iter=steps).fit(D, weights=W) for steps in range(1, 8)
        ]
    for model in fits:
        assert model.stress_ == pytest.approx(
            squareform(W) @ (pdist(model.embedding_) - squareform(D)) ** 2
        )
    assert (np.diff([model.stress_ for model in fits]) <= 0).all()


def test_mds_recovers_planar_points_from_ranks_or_with_gaps(rng):
    D = squareform(pdist(rng.normal(size=(30, 2))))
    assert MDS(stress="nonmetric", metric="precomputed").fit(D[:8, :8] ** 3).stress_ < 1e-3
    gapped = np.where(squareform(rng.random(435) < 0.3), np.nan, D)
    assert_allclose(
        squareform(pdist(MDS(metric="precomputed").fit_transform(gapped))), D, atol=1e-4
    )


def test_isomap_equals_scikit_learn():
    ours, peer = Isomap().fit(ROLL[:600]), manifold.Isomap(n_neighbors=10).fit(ROLL[:600])
    assert_allclose(
        ours.dist_matrix_,
        shortest_path(kneighbors_graph(ROLL[:600], 10, mode="distance"), directed=False),
    )
    assert_same_up_to_sign(ours.transform(ROLL), peer.transform(ROLL), 1e-3)
    assert_same_up_to_sign(ours.embedding_, peer.embedding_)


@pytest.mark.parametrize("method", ["standard", "modified", "ltsa"])
def test_lle_equals_scikit_learn(method):
    peer = manifold.LocallyLinearEmbedding(n_neighbors=12, method=method, eigen_solver="dense").fit(
        ROLL
    )
    ours = LLE(n_neighbors=12, method=method).fit(ROLL)
    assert_same_up_to_sign(ours.embedding_, peer.embedding_, 1e-3)
    assert ours.reconstruction_error_ == pytest.approx(peer.reconstruction_error_, rel=1e-2)


def test_eigenvalues_far_above_the_least_are_right(rng):
    links = kneighbors_graph(rng.normal(size=(600, 6)) + 100 * (np.arange(600) % 3)[:, None], 8)
    M = sparse.csr_array(sparse.csgraph.laplacian(links + links.T))
    values, vectors = bottom_eigenpairs(M, np.ones(600), 25, 1e-13, Workers())
    assert_allclose(values, np.linalg.eigvalsh(M.toarray())[1:26], atol=1e-9)
    assert_allclose(M @ vectors, vectors * values, atol=1e-6)
    assert_allclose(vectors.T @ vectors, np.eye(25), atol=1e-9)


def test_lle_on_a_tangled_graph_equals_scikit_learn(rng):
    X = rng.normal(size=(601, 12))
    peer = manifold.LocallyLinearEmbedding(n_neighbors=10, eigen_solver="dense").fit(X)
    assert_same_up_to_sign(LLE().fit_transform(X), peer.embedding_, 1e-5)


@pytest.mark.parametrize("n", [20, 500])
def test_lle_on_a_line_with_copies(n):
    X = np.r_[np.zeros(11), np.arange(1.0, n)][:, None] * [1, 2]
    assert abs(spearmanr(LLE(1).fit_transform(X)[:, 0], X[:, 0])[0]) > 0.999


@pytest.mark.parametrize("weights", ["binary", "heat"])
@pytest.mark.parametrize("shape", ["path", "roll", "tangle", "tail"])
def test_eigenmaps_solve_their_equation(weights, shape, rng):
    X = {
        "tail": np.vstack([rng.normal(size=(500, 30)), np.arange(150.0)[:, None] * np.ones(30)]),
        "path": np.array([[0], [1], [2.5], [4.5], [7]]),
        "roll": ROLL,
        "tangle": rng.normal(size=(2000, 30)),
    }[shape]
    model = LaplacianEigenmaps(n_neighbors=1 if shape == "path" else 10, weights=weights).fit(X)
    W, F = model.affinity_matrix_, model.embedding_
    degrees = W.sum(axis=1)[:, None]
    assert_allclose(degrees * F - W @ F, degrees * F * model.eigenvalues_, atol=1e-7)
    assert_allclose(np.vstack([F.T, np.ones(len(F))]) @ (degrees * F), np.eye(3, 2), atol=1e-7)


@pytest.mark.parametrize("cls", EVERY)
def test_precomputed_distances_and_new_rows(cls, rng):
    X, Q = ROLL[:400], ROLL[400:450]
    model, given = cls().fit(X), cls(metric="precomputed").fit(cdist(X, X))
    scale = np.ptp(model.embedding_)
    assert_allclose(given.transform(cdist(Q, X)), model.transform(Q), atol=1e-4 * scale)
    assert_allclose(model.transform(X), model.embedding_, atol=1e-12 * scale)
    assert_allclose(
        model.transform(X + rng.normal(0, 1e-5, X.shape)), model.embedding_, atol=1e-3 * scale
    )
    assert_allclose(model.transform(Q[:1]), model.transform(Q)[:1], atol=1e-9 * scale)
    for wrong, cause in [
        (cdist(X, Q), "square"),
        (np.triu(cdist(X, X)), "symmetric"),
        (np.exp(-cdist(X, X)), "diagonal"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cls(metric="precomputed").fit(wrong)


@pytest.mark.parametrize("cls", GRAPH)
def test_copies_are_one_node(cls):
    assert_allclose(
        cls().fit_transform(np.repeat(ROLL, 6, axis=0)),
        np.repeat(cls().fit_transform(ROLL), 6, axis=0),
    )


@pytest.mark.parametrize("cls", GRAPH)
def test_pieces_are_bridged_and_do_not_collapse(cls):
    X, y = make_blobs(400, 5, centers=4, random_state=0)
    with pytest.warns(UserWarning, match="4 pieces"):
        Z = cls().fit_transform(X)
    assert neighbour_errors(Z, y) < 4
    assert min(np.ptp(Z[y == c], axis=0).max() for c in range(4)) > 1e-2 * np.ptp(Z)


@pytest.mark.parametrize("cls", GRAPH)
@pytest.mark.filterwarnings("ignore:The neighbour graph")
def test_coil20_does_not_collapse(cls, data, rng):
    X, y = (
        part[rng.permutation(1440)[:1008]]
        for part, rng in zip(
            data.arrays("asu/COIL20"), (np.random.default_rng(0), rng), strict=True
        )
    )
    Z = cls().fit_transform(X)
    assert len(np.unique((Z / np.ptp(Z, axis=0)).round(4), axis=0)) > 750
    assert neighbour_errors(Z, y) < 0.3 * len(y)


@pytest.mark.parametrize(
    "model",
    [
        Isomap(),
        ClassicalMDS(),
        ClassicalMDS(metric="precomputed"),
        KernelPCA(2, kernel="rbf", gamma=0.002),
    ],
    ids=repr,
)
def test_landmarks_come_close_to_the_exact_fit(model):
    X = cdist(ROLL, ROLL) if model._precomputed else ROLL
    exact = model.set_params(n_landmarks=None).fit_transform(X)
    Z = model.set_params(n_landmarks=200).fit_transform(X)
    assert model.n_landmarks_ == 200
    assert np.corrcoef(pdist(Z), pdist(exact))[0, 1] > 0.97
    assert_allclose(model.transform(X), Z, atol=1e-9)


def test_large_fits_take_landmarks_or_are_refused(monkeypatch):
    X, along = make_swiss_roll(30_000, random_state=0)
    model = Isomap().fit(X)
    assert model.n_landmarks_ == 128
    assert abs(spearmanr(model.embedding_[:, 0], along)[0]) > 0.999
    monkeypatch.setattr(limits, "memory_limit", lambda: 2e9)
    for model, size in [(Isomap(n_landmarks=None), "7.2"), (KernelPCA(2, n_landmarks=None), "3.6")]:
        with pytest.raises(MemoryError, match=f"{size} GB.*n_landmarks"):
            model.fit(X)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("model", [ClassicalMDS(), KernelPCA(2), KernelPCA(2, kernel="rbf")])
@pytest.mark.parametrize("n", [30, 600])
def test_overflowing_squares_are_named(model, n, rng):
    with pytest.raises(ValueError, match="squares overflow"):
        model.fit(1e160 * rng.normal(size=(n, 4)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("cls", [*GRAPH, GTM, KernelPCA, MDS])
def test_new_rows_that_overflow_are_refused(cls, rng):
    model = cls().fit(rng.normal(size=(80, 4)))
    with pytest.raises(ValueError, match="squares overflow"):
        model.transform(np.finfo(float).max * np.array([[1, -1, 1, -1]]))
