import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastfs import PCA, Ridge
from fastfs._core.threads import Workers
from fastfs._engines.centred import Centred
from fastfs._engines.moments import moments
from fastfs._engines.rough_moments import axes_hold, rough_moments


def low_rank(rng, n, p, noise):
    return rng.normal(size=(n, 30)) @ rng.normal(size=(30, p)) + noise * rng.normal(size=(n, p))


def with_stray_row(X):
    X[0] *= 1e4
    return X


TABLES = {
    "noise": lambda rng, n, p: rng.normal(size=(n, p)),
    "far away": lambda rng, n, p: rng.normal(size=(n, p)) + rng.uniform(-1e4, 1e4, p),
    "low rank": lambda rng, n, p: low_rank(rng, n, p, 0.3),
    "nearly singular": lambda rng, n, p: low_rank(rng, n, p, 1e-3),
    "unlike units": lambda rng, n, p: rng.normal(size=(n, p)) * np.logspace(-4, 4, p),
    "flags": lambda rng, n, p: rng.random((n, p)) < 0.01,
    "one-hot": lambda rng, n, p: np.eye(p)[rng.integers(p, size=n)],
    "constants": lambda rng, n, p: np.where(np.arange(p) % 9, rng.normal(size=(n, p)), 1e9 / 3),
    "stray row": lambda rng, n, p: with_stray_row(rng.normal(size=(n, p))),
    "tiny": lambda rng, n, p: 1e-24 * rng.normal(size=(n, p)),
    "huge": lambda rng, n, p: 1e18 * rng.normal(size=(n, p)),
}


@pytest.fixture(params=TABLES)
def X(request, rng):
    order = "CF"[len(request.param) % 2]
    return np.array(TABLES[request.param](rng, 6007, 131), np.float32, order=order)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("n", "p"), [(6101, 129), (4001, 167), (1301, 283), (1100, 1031)])
def test_rough_moments_are_close(n, p, order, rng):
    X, y = np.array(rng.normal(size=(n, p)) + 500, np.float32, order=order), rng.normal(size=n)
    rough, exact = rough_moments(X, Workers(), extra=y), moments(X, "pooled", Workers(), extra=y)
    assert rough.total == n
    assert_allclose(rough.means, exact.means, atol=1e-12)
    assert_allclose(rough.within, exact.within, atol=1e-6)
    assert_array_equal(rough.squares, rough_moments(X, Workers(1), extra=y).squares)


@pytest.mark.parametrize("k", [4, 30, 40, 0.9, None])
def test_pca_gives_the_result_of_float64(X, k):
    ours, exact = PCA(k).fit(X), PCA(k).fit(X.astype(float))
    values, scatter = exact.explained_variance_, np.cov(X.astype(float).T)
    assert_allclose(ours.explained_variance_, values, rtol=1e-6, atol=1e-20 * values[0])
    assert ours.noise_variance_ == pytest.approx(exact.noise_variance_, rel=1e-5, abs=0)
    residuals = ours.components_ @ scatter - values[:, None] * ours.components_
    assert (np.linalg.norm(residuals, axis=1) <= 2e-5 * values + 1e-12 * values[0]).all()


@pytest.mark.parametrize("options", [{}, {"alpha": 1e-3}, {"fit_intercept": False}])
def test_ridge_gives_the_result_of_float64(X, options, rng):
    wide = X.astype(float)
    y = (wide[:, 1:9] / wide[:, 1:9].std(axis=0)).sum(axis=1) + rng.normal(size=len(X))
    ours, exact = Ridge(**options).fit(X, y), Ridge(**options).fit(wide, y)
    effects = exact.coef_ * wide.std(axis=0)
    assert_allclose(ours.coef_ * wide.std(axis=0), effects, atol=2e-7 * abs(effects).max())
    assert ours.intercept_ == pytest.approx(exact.intercept_, rel=1e-7, abs=1e-7)


def weights_by_float64(X, y, weights=None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastfs.linear_model._ridge.rough_moments", lambda *_: None)
        return Ridge().fit(X, y, weights).coef_


WEIGHTS = {
    "none": lambda rng, n: None,
    "counts": lambda rng, n: rng.poisson(1, n) * (np.arange(n) > n / 2) * 1.0,
    "tiny": lambda rng, n: 1e-50 * rng.random(n),
    "unlike": lambda rng, n: 10.0 ** rng.uniform(-60, 0, n),
}


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("name", TABLES)
def test_ridge_on_float64_keeps_its_digits(name, weighting, rng):
    X = np.array(TABLES[name](rng, 2003, 263), float, order="CF"[len(name) % 2])
    y = (X[:, 1:9] / X[:, 1:9].std(axis=0)).sum(axis=1) + rng.normal(size=len(X))
    weights = WEIGHTS[weighting](rng, len(X))
    ours = Ridge().fit(X, y, weights)
    effects = weights_by_float64(X, y, weights) * X.std(axis=0)
    assert_allclose(ours.coef_ * X.std(axis=0), effects, atol=1e-9 * abs(effects).max())


@pytest.mark.parametrize("kind", ["total", "fixed sum", "one-hot"])
@pytest.mark.parametrize("seed", range(3))
def test_ridge_without_a_penalty_takes_the_shortest_weights(kind, seed):
    rng = np.random.default_rng(seed)
    X = np.eye(260)[np.arange(1600) % 260] if kind == "one-hot" else rng.poisson(3, (1600, 260))
    if kind != "one-hot":
        X[:, 0] = X[:, 1:].sum(axis=1) if kind == "total" else 2000 - X[:, 1:].sum(axis=1)
    y = X @ rng.normal(size=260) + rng.normal(size=1600)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    assert_allclose(Ridge(0).fit(X, y).coef_, expected, atol=1e-8)


@pytest.mark.filterwarnings("error")
def test_a_cell_whose_square_underflows_does_no_harm(rng):
    X, y = rng.normal(size=(2000, 256)), rng.normal(size=2000)
    X[:, 0] = 1e-25 * (np.arange(2000) == 5)
    assert_allclose(Ridge().fit(X, y).coef_, weights_by_float64(X, y), rtol=1e-8)


def test_partial_fit_goes_on_only_for_the_axes_that_were_checked(rng):
    X = rng.normal(size=(7000, 130)).astype(np.float32)
    model, whole = PCA(5).fit(X[:6500]).partial_fit(X[6500:]), PCA(5).fit(X.astype(float))
    assert_allclose(model.explained_variance_, whole.explained_variance_, rtol=1e-6)
    with pytest.raises(ValueError, match="n_components has changed"):
        model.set_params(n_components=9).partial_fit(X)
    assert model.fit(X[:500]).set_params(n_components=11).partial_fit(X).n_components_ == 11


def test_the_check_tells_true_axes_from_false(rng):
    X = rng.normal(size=(6200, 130)).astype(np.float32)
    rough = rough_moments(X, Workers())
    values, axes = (part[..., ::-1][..., :20] for part in np.linalg.eigh(rough.squares))
    assert axes_hold(X, rough, values, axes, Workers())
    for place in (0, 7, 19):
        one = np.arange(20) == place
        assert not axes_hold(X, rough, values * (1 + 1e-4 * one), axes, Workers())
        tilted = axes + 1e-3 * rng.normal(size=axes.shape) * one
        assert not axes_hold(X, rough, values, tilted, Workers())


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_cell_is_still_named(bad, rng):
    X = rng.normal(size=(6200, 130)).astype(np.float32)
    X[4001, 77] = bad
    for model in (PCA(3), Ridge()):
        with pytest.raises(ValueError, match="77"):
            model.fit(X, X[:, 0])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.int16, float])
@pytest.mark.parametrize(("n", "p"), [(2111, 33), (3, 70), (701, 1601)])
def test_passes_along_rows_follow_their_equations(n, p, dtype, order, rng):
    X = np.array(rng.normal(3, 20, size=(n, p)), dtype, order=order)
    v, weights, plus, U = rng.random(p), rng.random(n), rng.random(n), rng.normal(size=(n, 5))
    Z, cells = Centred(X, np.full((1, p), 3.0), Workers(), mild=True), X - np.float64(3)
    expected = cells.T @ (weights * (cells @ v + plus))
    assert_allclose(Z.normal_times(v, weights, plus), expected, atol=1e-6)
    assert_allclose(Z.transposed_times(U), cells.T @ U, atol=1e-9)
