import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit, cross_val_score

from fastfs import GTM, PCA, SOM, PrincipalCurve
from tests.estimators import neighbour_errors

X_IRIS = load_iris().data
TOPOLOGIES = ["rectangular", "hexagonal", "toroidal"]


def grid_squares(som):
    gaps = abs(som.grid_[:, None] - som.grid_)
    return (np.minimum(gaps, som.shape - gaps) ** 2 if som.topology == "toroidal" else gaps**2).sum(
        axis=2
    )


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("shape", [(4, 5), (5, 4), (1, 20), (20, 1)])
def test_batch_som_follows_its_equations(topology, shape, rng):
    X, options = rng.normal(size=(200, 5)), {"topology": topology, "sigma": 2, "final_sigma": 0.5}
    som = SOM(shape, n_epochs=3, **options).fit(X)
    codebook = SOM(shape, n_epochs=0, **options).fit(X).codebook_
    for width in (2, 1, 0.5):
        influence = np.exp(-grid_squares(som) / (2 * width**2))[cdist(X, codebook).argmin(axis=1)]
        codebook = influence.T @ X / influence.sum(axis=0)[:, None]
    assert_allclose(som.codebook_, codebook, atol=1e-10)
    apart = cdist(X, codebook)
    first, second = apart.argsort(axis=1)[:, :2].T
    assert (
        som.quantization_error_
        == som.quantization_error(X)
        == pytest.approx(apart.min(axis=1).mean())
    )
    assert som.topographic_error(X) == np.mean(grid_squares(som)[first, second] > 2.01)
    assert som.hits_.ravel().tolist() == np.bincount(first, minlength=20).tolist()
    assert_allclose(som.inverse_transform(som.transform(X)), codebook[som.predict(X)], atol=1e-10)
    adjacent = np.isclose(grid_squares(som), 1)
    assert_allclose(
        som.u_matrix_.ravel(),
        (cdist(codebook, codebook) * adjacent).sum(axis=1) / adjacent.sum(axis=1),
    )


def test_online_som_follows_its_equations(rng):
    X = rng.normal(size=(90, 3))
    som = SOM((3, 3), sigma=2).partial_fit(X[:50]).partial_fit(X[50:])
    codebook = SOM((3, 3), n_epochs=0).fit(X[:50]).codebook_
    for t, x in enumerate(X):
        width, winner = 0.8 + 1.2 * np.exp(-t / 90), ((codebook - x) ** 2).sum(axis=1).argmin()
        codebook += (
            0.3
            / (1 + t / 45)
            * np.exp(-grid_squares(som)[winner, :, None] / (2 * width**2))
            * (x - codebook)
        )
    assert_allclose(som.codebook_, codebook, atol=1e-4)
    assert (
        SOM(training="online").fit(X_IRIS).quantization_error_
        < 1.3 * SOM().fit(X_IRIS).quantization_error_
    )


def test_som_starts_in_the_principal_plane(rng):
    X = rng.normal(0, [5, 3, 1, 0.5], (20, 4)) @ np.linalg.qr(rng.normal(size=(4, 4)))[0] + 50
    codebook, pca = SOM((3, 5), n_epochs=0).fit(X).codebook_, PCA(2).fit(X)
    assert_allclose(pca.inverse_transform(pca.transform(codebook)), codebook)
    assert_allclose(codebook.mean(axis=0), X.mean(axis=0))


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_a_hexagon_has_six_neighbours(shape):
    som = SOM(shape, topology="hexagonal").fit(X_IRIS)
    assert (np.isclose(grid_squares(som), 1).sum(axis=1).reshape(shape)[1:-1, 1:-1] == 6).all()


def test_an_empty_node_keeps_its_prototype():
    som, start = SOM(n_epochs=1, sigma=0.01).fit(X_IRIS[::30]), SOM(n_epochs=0).fit(X_IRIS[::30])
    empty = start.hits_.ravel() == 0
    np.testing.assert_array_equal(som.codebook_[empty], start.codebook_[empty])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_columns", [4, 60])
def test_gtm_follows_its_equations(n_columns, form, rng):
    X = X_IRIS if n_columns == 4 else X_IRIS @ rng.normal(size=(4, 60)) + 9 * rng.random((150, 60))
    before, after = (
        GTM((5, 4), basis_shape=(3, 2), max_iter=steps, tol=0).fit(form(X)) for steps in (3, 4)
    )
    logs = stats.norm(before.means_, np.sqrt(before.noise_variance_)).logpdf(X[:, None]).sum(axis=2)
    R = special.softmax(logs, axis=1)
    assert_allclose(before.predict_proba(X), R, atol=1e-10)
    assert_allclose(before.score_samples(form(X)), special.logsumexp(logs, axis=1) - np.log(20))
    assert_allclose(before.transform(X), R @ before.grid_, atol=1e-10)
    assert_allclose(
        before.set_params(projection="mode").transform(X), before.grid_[R.argmax(axis=1)]
    )
    assert before._sheet.reduced == (n_columns > 4)
    prior = 0.1 * (before._sheet.weights**2).sum() / 2
    assert after.objective_[-1] == pytest.approx(before.score(X) - prior / len(X))
    basis = before._basis(before.grid_)
    ridge = 0.1 * before.noise_variance_ / X.var(axis=0).mean()
    W = np.linalg.solve(
        basis.T * R.sum(axis=0) @ basis + ridge * np.eye(9),
        basis.T @ R.T @ (X - X.mean(axis=0)),
    )
    assert_allclose(after.means_, X.mean(axis=0) + basis @ W)
    assert after.noise_variance_ == pytest.approx(
        (R * cdist(X, after.means_, "sqeuclidean")).sum() / X.size
    )


def test_gtm_objective_magnification_and_samples():
    gtm = GTM((12, 12), basis_shape=(3, 3), tol=0, max_iter=100).fit(X_IRIS)
    assert (np.diff(gtm.objective_) > -1e-10).all()
    a, b = (
        (gtm.inverse_transform(gtm.grid_ + step) - gtm.means_) / 1e-6 for step in 1e-6 * np.eye(2)
    )
    areas = np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1) - (a * b).sum(axis=1) ** 2)
    assert_allclose(gtm.magnification_.ravel(), areas, rtol=1e-3)
    assert_allclose(
        gtm.sample(20_000, 0).var(axis=0), gtm.means_.var(axis=0) + gtm.noise_variance_, rtol=0.05
    )


def test_gtm_on_oil_flow(data):
    X, y = data.arrays("classic/oilflow_train")
    assert neighbour_errors(GTM().fit_transform(X), y) < 23


def test_gtm_in_many_dimensions_and_far_away(rng):
    X, y = make_blobs(200, 1000, centers=4, cluster_std=8, random_state=0)
    assert neighbour_errors(GTM().fit_transform(X + 1e9), y) == 0
    wide = rng.normal(size=(30, 2000))
    assert_allclose(
        GTM((8, 8)).fit(wide).predict_proba(np.vstack([wide, 1e6 * wide[:1]])).sum(axis=1), 1
    )


def test_a_curve_of_two_degrees_of_freedom_is_the_first_component():
    curve, pca = PrincipalCurve(2).fit(X_IRIS), PCA(1).fit(X_IRIS)
    assert_allclose(
        curve.inverse_transform(curve.transform(X_IRIS)),
        pca.inverse_transform(pca.transform(X_IRIS)),
        atol=1e-3,
    )


@pytest.mark.parametrize("pitch", [0.1, 0.3, 1])
@pytest.mark.parametrize("n", [400, 5000])
def test_the_order_along_a_helix(pitch, n, rng):
    t = rng.uniform(0, 4 * np.pi, n)
    X = np.column_stack([np.cos(t), np.sin(t), pitch * t]) + rng.normal(0, 0.07, (n, 3))
    curve = PrincipalCurve().fit(X)
    assert abs(stats.spearmanr(curve.transform(X)[:, 0], t)[0]) > 0.998
    assert curve.error_ < 1.3 * 2 * 0.07**2
    dense = curve.inverse_transform(np.linspace(0, curve.length_, 4000)[:, None])
    found = np.linalg.norm(curve.inverse_transform(curve.transform(X[:200])) - X[:200], axis=1)
    assert (found <= cdist(X[:200], dense).min(axis=1) + 1e-9).all()


@pytest.mark.parametrize("p", [6, 30, 100])
def test_noise_columns_do_not_straighten_a_helix(p, rng):
    t, X = rng.uniform(0, 4 * np.pi, 3000), rng.normal(0, 0.1, (3000, p))
    X[:, :3] += np.column_stack([np.cos(t), np.sin(t), t / 2])
    assert PrincipalCurve().fit(X).error_ < 1.02 * (p - 1) * 0.1**2


def test_a_circle_weights_and_a_given_start(rng):
    t = rng.uniform(0, 2 * np.pi, 500)
    X = np.column_stack([np.cos(t), np.sin(t)]) + rng.normal(0, 0.1, (500, 2))
    for init in (None, [[1, 0], [0, 1], [-1, 0], [0, -1]]):
        curve = PrincipalCurve(closed=True, init=init).fit(X)
        turned = 2 * np.pi * curve.transform(X)[:, 0] / curve.length_
        assert max(abs(np.exp(1j * (turned + sign * t)).mean()) for sign in (-1, 1)) > 0.99
        assert curve.error_ < 0.011
    counts = rng.integers(0, 3, 500)
    weighted = PrincipalCurve(closed=True).fit(X, sample_weight=counts)
    assert_allclose(
        weighted.curve_,
        PrincipalCurve(closed=True).fit(np.repeat(X, counts, axis=0)).curve_,
        atol=1e-8,
    )


@pytest.mark.parametrize("p", [2, 10])
def test_a_curve_does_not_wiggle_through_a_blob(p, rng):
    assert PrincipalCurve().fit(rng.normal(0, np.linspace(2, 1, p), (300, p))).df_ <= 6


def test_default_gtm_does_not_overfit_a_small_table():
    assert cross_val_score(GTM(), X_IRIS, cv=ShuffleSplit(3, random_state=0)).mean() > -3


@pytest.mark.parametrize("cls", [GTM, PrincipalCurve])
def test_running_out_of_steps_warns(cls, rng):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        cls(max_iter=2, tol=1e-12).fit(rng.normal(size=(200, 3)))


@pytest.mark.parametrize("shape", [(20, 5), (5, 20)])
def test_gtm_lays_its_longer_side_along_the_data(shape, rng):
    X = rng.random((500, 2)) * [4, 1]
    Z = GTM(shape).fit_transform(X)
    assert abs(stats.spearmanr(Z[:, np.argmax(shape)], X[:, 0])[0]) > 0.95


@pytest.mark.parametrize("n", [20, 30])
def test_a_curve_follows_a_bend_of_few_rows(n, rng):
    t = np.linspace(-1, 1, n)
    X = np.column_stack([t, 3 * t**2]) + 0.01 * rng.normal(size=(n, 2))
    assert abs(stats.spearmanr(PrincipalCurve().fit_transform(X)[:, 0], t)[0]) > 0.99
