import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from scipy.special import expit, softmax
from sklearn import decomposition
from sklearn.datasets import load_digits, load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score

from fastfs import LDA, PCA, ClusteringTransform, KarhunenLoeve, within_class_distance
from fastfs._engines import axes
from fastfs._engines.dense_eigen import fix_signs
from fastfs.extraction import _pca
from tests.estimators import neighbour_errors
from tests.reference.criteria import scatter

IRIS = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix]
)
@pytest.mark.parametrize("route", ["columns", "rows", "iterative"])
@pytest.mark.parametrize("shape", [(10, 4), (400, 150), (150, 400), (520, 700)])
def test_pca_gives_one_answer_by_every_route(shape, route, form, rng, monkeypatch):
    for module in (axes, _pca):
        monkeypatch.setattr(module, "choose_route", lambda X, k: route)
    X = rng.normal(1, 1, shape) * np.arange(1, shape[1] + 1) ** -0.5
    found, expected = PCA(3).fit(form(X)), decomposition.PCA(3, svd_solver="full").fit(X)
    for name in [
        "explained_variance_",
        "explained_variance_ratio_",
        "singular_values_",
        "noise_variance_",
        "mean_",
    ]:
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9)
    assert_allclose(found.components_, fix_signs(expected.components_.T.copy()).T, atol=1e-6)
    assert_allclose(
        PCA(3).fit_transform(form(X)), (X - X.mean(axis=0)) @ found.components_.T, atol=1e-9
    )


@pytest.mark.parametrize("spectrum", ["flat", "falling", "tied", "drowned"])
def test_wide_pca_is_exact_beyond_float32(spectrum, rng):
    n, p, k = 1301, 1409, 7
    singular = {
        "flat": np.linspace(2, 1, n - 1),
        "falling": 0.5 ** np.minimum(np.arange(n - 1), 30),
        "tied": np.r_[np.full(6, 3.0), 2, np.linspace(1, 0.5, n - 8)],
        "drowned": np.r_[1e6, 1 / np.arange(1, n - 1)],
    }[spectrum]
    U = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, n - 1))]))[0][:, 1:]
    V = np.linalg.qr(rng.normal(size=(p, n - 1)))[0]
    pca = PCA(k).fit(U * singular @ V.T + 1)
    assert_allclose(pca.singular_values_, singular[:k], rtol=1e-9)
    assert_allclose(np.linalg.svd(pca.components_ @ V[:, :k], compute_uv=False), 1, atol=1e-7)


@pytest.mark.parametrize("route", ["rows", "iterative"])
@pytest.mark.parametrize("foreseen", [False, True])
@pytest.mark.parametrize("order", "CF")
def test_float32_noise_beyond_strong_factors_is_exact(order, foreseen, route, rng, monkeypatch):
    X = rng.normal(size=(517, 3)) @ rng.normal(size=(3, 601)) + rng.normal(5, 0.02, (517, 601))
    X = np.asarray(X, np.float32, order)
    assert axes.seems_weak(X, 6, 1e-4)
    assert not axes.seems_weak(X, 3, 0.1)
    monkeypatch.setattr(axes, "seems_weak", lambda *_: foreseen)
    monkeypatch.setattr(axes, "choose_route", lambda *_: route)
    _, singular, expected = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)
    pca = PCA(6).fit(X)
    assert_allclose(pca.singular_values_, singular[:6], rtol=1e-6)
    assert_allclose(abs(pca.components_ @ expected[:6].T), np.eye(6), atol=1e-3)


@pytest.mark.parametrize("shape", [(60, 8), (8, 60)])
def test_pca_share_whitening_and_inverse(shape, rng):
    X = rng.normal(size=shape) * np.arange(1, shape[1] + 1)
    assert PCA(0.8).fit(X).n_components_ == decomposition.PCA(0.8).fit(X).n_components_
    white = PCA(whiten=True).fit(X)
    Z, rank = white.transform(X), min(shape[0] - 1, shape[1])
    assert_allclose(white.components_ @ white.components_.T, np.eye(8), atol=1e-10)
    assert_allclose(np.cov(Z.T), np.diag(np.arange(8) < rank), atol=1e-9)
    assert_allclose(white.inverse_transform(Z), X, atol=1e-9)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e5), (np.float64, 1e9)])
def test_pca_ignores_an_offset(dtype, offset):
    X = np.array([[-1, -1], [-2, -1], [-3, -2], [1, 1], [2, 1], [3, 2.5]])
    moved = (X + offset).astype(dtype)
    assert_allclose(PCA().fit(moved).components_, PCA().fit(X).components_, atol=1e-9)
    assert_allclose(PCA().fit_transform(moved), PCA().fit_transform(X), atol=1e-6)


@pytest.mark.parametrize("p", [4, 300])
def test_pca_resolves_tiny_components(p, rng):
    U = np.linalg.qr(np.column_stack([np.ones(200), rng.normal(size=(200, 4))]))[0][:, 1:]
    singular = np.array([1, 1e-3, 1e-6, 1e-10])
    X = U * singular @ np.linalg.qr(rng.normal(size=(p, 4)))[0].T
    pca = PCA(4, whiten=True).fit(X)
    assert_allclose(pca.singular_values_, singular, rtol=1e-4)
    assert_allclose(np.cov(pca.transform(X).T), np.eye(4), atol=1e-3)


@pytest.mark.parametrize("cls", [PCA, LDA])
def test_partial_fit_equals_fit(cls):
    X, y = IRIS
    streamed = cls(2)
    for rows in np.split(np.arange(150), [1, 40, 90]):
        streamed.partial_fit(X[rows], y[rows])
    assert_allclose(streamed.transform(X), cls(2).fit_transform(X, y), atol=1e-10)


def test_pca_on_oil_flow(data):
    X, y = data.arrays("classic/oilflow_train")
    assert neighbour_errors(PCA(2).fit_transform(X), y) == 162


def test_lda_solves_its_eigenproblem_with_unequal_classes(rng):
    y = np.repeat([0, 1, 2], [4, 6, 20])
    X = rng.normal(size=(30, 3)) * (1 + y[:, None]) + rng.normal(0, 3, (3, 3))[y]
    lda, (within, between) = LDA().fit(X, y), scatter(X, y)
    assert lda.shrinkage_ == 0
    assert_allclose(lda.eigenvalues_, linalg.eigvalsh(between, within)[:0:-1])
    assert_allclose(between @ lda.scalings_, within @ lda.scalings_ * lda.eigenvalues_)
    assert_allclose(lda.components_ @ within @ lda.scalings_, np.eye(2), atol=1e-10)
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(X, y)
    assert_allclose(lda.predict_proba(X), peer.predict_proba(X), atol=1e-10)
    assert_allclose(X @ lda.coef_.T + lda.intercept_, lda.decision_function(X))


def test_lda_published_shares(data):
    iris = data.table("classic/iris")
    assert_allclose(
        LDA().fit(iris.iloc[:, :4], iris["Species"]).explained_variance_ratio_,
        [0.9912, 0.0088],
        atol=5e-5,
    )


def test_lda_priors_shift_the_log_odds():
    X, y = (part[50:] for part in IRIS)
    shift = LDA(priors=[1, 9]).fit(X, y).decision_function(X) - LDA().fit(X, y).decision_function(X)
    assert_allclose(shift, np.log(9))


def test_lda_ignores_offsets_units_and_redundant_columns():
    X, y = IRIS
    for changed in (
        X + 1e9,
        X * [1e-8, 1, 1e6, 1],
        np.column_stack([X, X[:, 0] + X[:, 1], np.ones(150)]),
    ):
        assert_allclose(
            LDA().fit(changed, y).predict_proba(changed),
            LDA().fit(X, y).predict_proba(X),
            atol=1e-5,
        )


@pytest.mark.parametrize("shrinkage", ["auto", None])
def test_lda_keeps_a_direction_that_separates_perfectly(shrinkage, rng):
    y = np.arange(200) % 2
    noise = rng.normal(size=200)
    for X, labels in [
        ([[2], [2], [5], [5]], [0, 0, 1, 1]),
        (rng.normal(size=(6, 20)), y[:6]),
        (np.column_stack([noise, noise + y / 100]), y),
    ]:
        lda = LDA(shrinkage=shrinkage).fit(X, labels)
        assert lda.score(X, labels) == 1
        assert np.isfinite(lda.transform(X)).all()


@pytest.mark.parametrize("shrinkage", ["auto", None, 1e-8])
@pytest.mark.parametrize("noise", [0, 1e-8, 1e-5])
def test_a_perfect_direction_leaves_lda_its_others(shrinkage, noise, rng):
    y = rng.integers(4, size=900)
    G = rng.normal(size=(900, 3)) + np.array([[0, 0, 0], [0, 0, 0], [3, 0, 0], [0, 0.01, 0]])[y]
    X = np.column_stack([G, (y == 0) + noise * rng.normal(size=900)])
    lda = LDA(shrinkage=shrinkage).fit(X, y)
    # In the limit the flag only takes its class out of Sb.
    means = np.array([G[y == c].mean(axis=0) for c in range(4)])[y]
    inside, gaps = G - means, means[y > 0] - means[y > 0].mean(axis=0)
    expected = linalg.eigvalsh(gaps.T @ gaps, inside.T @ inside)[:0:-1]
    assert_allclose(lda.eigenvalues_[1:], expected, rtol=1e-4)
    assert_allclose(lda.transform(X)[:, 1:].var(axis=0), 1 + expected, rtol=1e-4)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("noise", [0, 1e-8])
def test_a_flag_hides_no_combination_that_separates_perfectly(method, noise, rng):
    y, shared = np.arange(900) % 3, rng.normal(size=900)
    X = np.column_stack([shared, shared + (y == 1) / 100, (y == 0) + noise * rng.normal(size=900)])
    assert getattr(LDA(), method)(X, y).score(X, y) == 1


def test_lda_in_the_span_of_the_rows_equals_the_full_solve(rng):
    X, y = rng.normal(size=(30, 70)), np.arange(30) % 3
    within, between = scatter(X, y)
    lda = LDA(shrinkage=0.3).fit(X, y)
    assert_allclose(
        lda.eigenvalues_,
        linalg.eigvalsh(between, 0.7 * within + 0.3 * np.diag(within.diagonal()))[:-3:-1],
    )
    assert_allclose(LDA().fit_transform(X, y), LDA().partial_fit(X, y).transform(X), atol=1e-9)
    assert_allclose(
        LDA().fit_transform(X, y), LDA().fit_transform(sparse.csr_array(X), y), atol=1e-9
    )


def test_fisherfaces_is_pca_then_lda():
    X, y = load_digits(return_X_y=True)
    Z = PCA(20).fit_transform(X)
    assert_allclose(
        LDA(n_pca=20).fit(X, y).predict_proba(X), LDA().fit(Z, y).predict_proba(Z), atol=1e-8
    )


def test_lda_keeps_its_width_or_refuses(rng):
    noise = rng.normal(size=(20, 2))
    X, y = np.vstack([noise + step for step in (0, 3, 6)]), np.repeat([0, 1, 2], 20)
    with pytest.warns(UserWarning, match="only 1 direction"):
        assert LDA().fit_transform(X, y).shape == (60, 2)
    with pytest.raises(ValueError, match="n_components=2"):
        LDA(2).fit(X[:40], y[:40])


# The better of scikit-learn's "svd" and shrunk "lsqr" solvers, on the same five folds.
@pytest.mark.parametrize(
    ("name", "peer"),
    [("Prostate_GE", 0.9124), ("ORL", 0.9925), ("Yale", 0.8727), ("COIL20", 0.9076)],
)
def test_default_lda_on_few_rows_per_column(data, name, peer):
    assert cross_val_score(LDA(), *data.arrays(f"asu/{name}")).mean() >= peer - 0.01


def test_wide_lda_forms_no_square_matrix(data):
    X, y = data.arrays("asu/Prostate_GE")
    LDA().fit(X, y)
    tracemalloc.start()
    LDA().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes


@pytest.mark.parametrize("p", [5, 80])
@pytest.mark.parametrize("order", ["eigenvalue", "separability"])
@pytest.mark.parametrize("matrix", ["second_moment", "covariance", "within", "class_means"])
def test_karhunen_loeve(matrix, order, p, rng):
    y = np.arange(60) % 4
    X = rng.normal(2, 1, (60, p)) + rng.normal(size=(4, p))[y]
    kl, (within, between) = KarhunenLoeve(2, matrix=matrix, order=order).fit(X, y), scatter(X, y)
    error = ((kl.inverse_transform(kl.transform(X)) - X) ** 2).sum(axis=1).mean()
    assert kl.truncation_error_ == pytest.approx(error)
    if matrix == "class_means":
        assert_allclose(kl.transform(X), LDA(2).fit_transform(X, y), atol=1e-9)
        return
    A = {"second_moment": X.T @ X / 60, "covariance": within + between, "within": within}[matrix]
    assert_allclose(kl.components_ @ A, kl.eigenvalues_[:, None] * kl.components_, atol=1e-9)
    values, vectors = np.linalg.eigh(A)
    if order == "eigenvalue":
        assert_allclose(kl.eigenvalues_, values[:-3:-1])
    elif p == 5:
        assert_allclose(
            kl.separability_, np.sort((vectors.T @ between @ vectors).diagonal() / values)[:-3:-1]
        )


@pytest.mark.parametrize("rotate", [False, True])
@pytest.mark.parametrize("constraint", ["sum", "product"])
def test_clustering_transform_minimises_the_within_class_distance(constraint, rotate, rng):
    X, y = np.column_stack([IRIS[0], np.ones(150)]), IRIS[1]
    model = ClusteringTransform(constraint=constraint, rotate=rotate).fit(X, y)
    within = scatter(*IRIS)[0]
    Z = model.transform(X)
    weights = model.weights_
    combine = np.sum if constraint == "sum" else np.prod
    assert_allclose(model.variances_, np.linalg.eigvalsh(within) if rotate else within.diagonal())
    assert combine(weights) == pytest.approx(1)
    assert_allclose(Z, (X - X.mean(axis=0)) @ model.components_.T, atol=1e-12)
    assert_allclose(model.inverse_transform(Z), X)
    for other in weights * rng.uniform(0.9, 1.1, (20, 4)):
        other /= combine(other) ** (1 if constraint == "sum" else 1 / 4)
        assert (
            within_class_distance(Z / weights * other, y).sum() > within_class_distance(Z, y).sum()
        )
    tightest = ClusteringTransform(1, rotate=rotate).fit(X, y)
    assert_allclose(tightest.variances_, model.variances_.min())


@pytest.mark.parametrize("p", [9, 200])
def test_uncentred_float32_rows_far_from_zero_keep_their_later_components(p, rng):
    X = (rng.normal(size=(5000, p)) + 1e5).astype(np.float32)
    model = KarhunenLoeve(3, matrix="second_moment").fit(X)
    found = model.transform(X)
    assert found.dtype == np.float32
    assert_allclose(found[:, 1:], X.astype(float) @ model.components_[1:].T, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_probabilities_keep_their_digits(dtype, rng):
    X = rng.normal(size=(50, 1)).astype(dtype)
    lda, rows = LDA().fit(X, X[:, 0] > 0), np.geomspace(1e-3, 1e6, 200, dtype=dtype)[:, None]
    rows = np.vstack([rows, -rows])
    found, scores = lda.predict_proba(rows), lda.decision_function(rows).astype(float)
    limits, expected = np.finfo(found.dtype), expit(np.outer(scores, [-1, 1]))
    assert_allclose(found, expected, rtol=8 * limits.eps, atol=limits.tiny)
    assert found.max() == 1
    lda = LDA().fit(X, np.digitize(X[:, 0], [-0.5, 0.5]))
    expected = softmax(lda.decision_function(rows), axis=1)
    assert_allclose(lda.predict_proba(rows), expected, rtol=1e-14, atol=3e-300)
