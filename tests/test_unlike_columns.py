"""One column in far larger units than the rest, or far from zero, on each route."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import svdvals
from scipy.spatial.distance import pdist, squareform
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import OneHotEncoder, normalize

import fastfs
from tests.estimators import assert_close

pytestmark = pytest.mark.filterwarnings("error")
each_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def thin_table(rng, n, p, density=0.1):
    """Column 0 is full, and y follows the first nine."""
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < density)
    X[:, 0] = rng.normal(size=n).round(3)
    return X, X[:, :9].sum(axis=1) + 0.3 * rng.normal(size=n)


@each_form
@pytest.mark.parametrize("shape", [(60, 300), (300, 700), (503, 701), (701, 503)])
@pytest.mark.parametrize("units", [[1e3], [1e6], [1e10], [1e10, 1e5]])
def test_pca_finds_the_components_under_a_large_column(form, shape, units, rng):
    X, _ = thin_table(rng, *shape, 0.01)
    X[:, : len(units)] = rng.normal(size=(len(X), len(units))) * units
    _, singular, axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    pca = fastfs.PCA(4).fit(form(X))
    assert_allclose(pca.singular_values_, singular[:4], rtol=1e-6)
    assert_allclose(abs(pca.components_ @ axes[:4].T), np.eye(4), atol=1e-3)


@each_form
@pytest.mark.parametrize("shape", [(60, 300), (503, 701), (701, 503)])
def test_pca_past_the_rank_gives_orthogonal_axes_of_no_variance(form, shape, rng):
    X = np.zeros(shape)
    X[:, :2] = rng.normal(size=(len(X), 2)) * [1e6, 1]
    pca = fastfs.PCA(4).fit(form(X))
    assert_allclose(pca.explained_variance_[1], X[:, 1].var(ddof=1), rtol=0.1)
    assert_allclose(pca.explained_variance_[2:], 0, atol=1e-12)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(4), atol=1e-10)


def twin_columns(X, rng):
    X[:, 3] = 1e7 * rng.normal(size=len(X))
    X[:, 8] += X[:, 3]


def three_scales(X, rng):
    X[:, [11, 2]] = (rng.normal(size=(len(X), 2)) + 5) * [1e8, 1e4]
    X[5] *= 1e3


def few_that_vary(X, rng):
    X[:, 6:] = 7
    X[:, 2] = 3e3 * rng.normal(size=len(X))


def low_rank(X, rng):
    X[:] = X[:, :3] @ rng.normal(size=(3, X.shape[1]))
    X[:, 4] = (rng.normal(size=len(X)) + 5) * 1e8


def one_row(X, rng):
    X[9] *= 1e6


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(60, 300), (300, 60), (700, 330)])
@pytest.mark.parametrize("spoil", [twin_columns, three_scales, few_that_vary, low_rank, one_row])
def test_pca_under_large_cells_agrees_with_the_svd(form, shape, spoil, rng):
    X = thin_table(rng, *shape, 0.05)[0]
    spoil(X, rng)
    centred = X - X.mean(axis=0)
    singular = svdvals(centred)
    for k in (3, 14, 60):
        pca, close = fastfs.PCA(k).fit(form(X)), {"rtol": 1e-7, "atol": 1e-12 * singular[0]}
        assert_allclose(pca.singular_values_, singular[:k], **close)
        assert_allclose(np.linalg.norm(centred @ pca.components_.T, axis=0), singular[:k], **close)
        assert_allclose(pca.components_ @ pca.components_.T, np.eye(k), atol=1e-8)


@pytest.mark.parametrize("place", [0, 17, 39])
def test_routes_from_the_covariance_alone_keep_the_small_components(place, rng):
    X, y = rng.normal(size=(300, 40)), np.arange(300) % 2
    X[:, place] *= 1e10
    pca = fastfs.PCA(4, whiten=True).partial_fit(X[:100]).partial_fit(X[100:])
    assert_allclose(pca.singular_values_, svdvals(X - X.mean(axis=0))[:4], rtol=1e-5)
    assert_allclose(pca.transform(X).std(axis=0, ddof=1), 1, rtol=1e-5)
    within = svdvals(X - np.array([X[y == c].mean(axis=0) for c in (0, 1)])[y]) ** 2 / 300
    found = fastfs.ClusteringTransform(rotate=True).fit(X, y).variances_
    assert_allclose(found, within[::-1], rtol=1e-4)
    found = fastfs.KarhunenLoeve(4, matrix="within").fit(X, y).eigenvalues_
    assert_allclose(found, within[:4], rtol=1e-4)


def test_kernel_and_distance_routes_keep_the_small_components(rng):
    X = rng.normal(size=(601, 20)) * np.r_[1e5, 3, np.ones(18)]
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:3] ** 2
    assert_allclose(fastfs.KernelPCA(3).fit(X).eigenvalues_, expected, rtol=1e-4)
    scaled = fastfs.ClassicalMDS(3, metric="precomputed").fit(squareform(pdist(X)))
    assert_allclose(scaled.eigenvalues_, expected, rtol=1e-4)


def test_sparse_float32_is_centred_before_it_is_rounded(rng):
    X = (thin_table(rng, 200, 30)[0] + np.eye(30)[0] * 1e6).astype(np.float32)
    pca = fastfs.PCA(3).fit(X)
    assert_close(pca.transform(sparse.csr_array(X)), pca.transform(X.astype(float)))


MEASURES = {
    "rbf": lambda X, Z: fastfs.KernelPCA(2, kernel="rbf").fit(X[:80]).transform(X[80:]),
    "landmarks": lambda X, Z: fastfs.KernelPCA(2, n_landmarks=30).fit_transform(X),
    "pairs": lambda X, Z: fastfs.within_class_distance(X, Z[:, 0] > 0, "euclidean"),
    "to a set": lambda X, Z: fastfs.point_to_set_distance(X[:5], X[5:]),
    "quality": lambda X, Z: fastfs.embedding_quality(X, Z).trustworthiness,
}


@pytest.mark.parametrize("name", MEASURES)
def test_sparse_distances_ignore_an_offset(name, rng):
    X, _ = thin_table(rng, 120, 12, 0.3)
    found = MEASURES[name](sparse.csr_array(X + np.eye(12)[0] * 1.7e9), X[:, :2])
    assert_close(found, np.asarray(MEASURES[name](X, X[:, :2])), 1e-5)


@each_form
@pytest.mark.parametrize("shape", [(301, 900), (900, 301)])
@pytest.mark.parametrize("n_large", [1, 150])
@pytest.mark.parametrize("unit", [1e3, 1e5, 1e10])
def test_ridge_fits_the_small_columns_too(form, shape, n_large, unit, rng):
    X, y = thin_table(rng, *shape)
    units = np.where(np.arange(shape[1]) < n_large, unit, 1)
    stacked = np.vstack([X - X.mean(axis=0), np.diag(1 / units)])
    expected = np.linalg.lstsq(stacked, np.r_[y - y.mean(), 0 * units])[0]
    assert_close(fastfs.Ridge().fit(form(X * units), y).coef_ * units, expected, 1e-5)


@each_form
@pytest.mark.parametrize("spread", [1, 1e3, 1e6])
@pytest.mark.parametrize("shape", [(24, 40), (150, 400), (301, 900)])
def test_wide_ridge_takes_a_column_of_times(form, spread, shape, rng):
    X, y = thin_table(rng, *shape)
    units = np.where(np.arange(shape[1]) == 0, spread, 1)
    stacked = np.vstack([X - X.mean(axis=0), np.diag(1 / units)])
    expected = np.linalg.lstsq(stacked, np.r_[y - y.mean(), 0 * units])[0]
    X = X * units + 1.7e9 * (np.arange(shape[1]) == 0)
    assert_close(fastfs.Ridge().fit(form(X), y).coef_ * units, expected, 1e-5)


@each_form
@pytest.mark.parametrize("cls", [fastfs.Ridge, fastfs.RidgeCV])
@pytest.mark.parametrize("shape", [(50, 300), (301, 900), (900, 301)])
def test_ridge_gives_a_large_constant_no_weight(form, cls, shape, rng):
    X, y = thin_table(rng, *shape)
    X[:, 0] = 1e9 + 0.1
    model = cls().fit(form(X), y)
    assert model.coef_[0] == pytest.approx(0, abs=1e-18)
    assert model.intercept_ == pytest.approx(cls().fit(X[:, 1:], y).intercept_, abs=1e-7)


@each_form
@pytest.mark.parametrize("shape", [(20, 50), (60, 20)])
@pytest.mark.parametrize("alphas", [[10, 0.1], [100, 30, 10, 3, 1, 0.1]])
@pytest.mark.parametrize("large", ["a column", "two columns", "copies", "a lone cell"])
def test_leave_one_out_under_large_cells_equals_refitting(form, shape, alphas, large, rng):
    (X, y), (n, p) = thin_table(rng, *shape, 0.3), shape
    units = np.where(np.arange(p) < 1 + (large in ("two columns", "copies")), 1e8, 1)
    X[:, 1] = X[:, 0] if large == "copies" else rng.normal(size=n)
    X[1:, 0] *= large != "a lone cell"

    def miss(row, alpha):
        A, b = np.delete(X, row, 0), np.delete(y, row)
        stacked = np.vstack([A - A.mean(axis=0), np.diag(np.sqrt(alpha) / units)])
        w = np.linalg.lstsq(stacked, np.r_[b - b.mean(), 0 * units])[0]
        return y[row] - b.mean() - (X[row] - A.mean(axis=0)) @ w

    model = fastfs.RidgeCV(alphas).fit(form(X * units), y)
    expected = [np.mean([miss(row, alpha) ** 2 for row in range(n)]) for alpha in alphas]
    assert_allclose(model.mse_path_, expected, rtol=1e-5)
    plain = fastfs.Ridge(model.alpha_).fit(X * units, y)
    assert_close(model.predict(X * units), plain.predict(X * units), 1e-5)


@pytest.mark.parametrize("copies", [0, 3])
def test_leave_one_out_at_alpha_zero_equals_refitting(copies, rng):
    X, y = rng.normal(size=(20, 50)), rng.normal(size=20)
    X[:copies] = X[10 : 10 + copies]
    errors = []
    for row in range(20):
        A, b = np.delete(X, row, 0), np.delete(y, row)
        w = np.linalg.lstsq(A - A.mean(axis=0), b - b.mean(), 1e-10)[0]
        errors.append(y[row] - b.mean() - (X[row] - A.mean(axis=0)) @ w)
    assert fastfs.RidgeCV([0, 1]).fit(X, y).mse_path_[-1] == pytest.approx(
        np.mean(np.square(errors))
    )


@each_form
@pytest.mark.parametrize("unit", 10.0 ** np.arange(4, 13))
@pytest.mark.parametrize("cls", [fastfs.Lasso, fastfs.LogisticLasso])
def test_lasso_converges_beside_a_column_of_timestamps(form, unit, cls, rng):
    X, y = thin_table(rng, 200, 400)
    units = np.r_[unit, np.ones(399)]
    expected = cls(0.005, penalty_weights=1 / units).fit(X, 1 * (y > 0)).coef_
    X[:, 0] += 170
    assert_close(cls(0.005).fit(form(X * units), 1 * (y > 0)).coef_ * units, expected, 1e-3)


def test_a_logistic_fit_stops_when_rounding_stalls_it(rng):
    X, y = thin_table(rng, 200, 40)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        model = fastfs.LogisticLasso(0.002, tol=0, max_iter=2000).fit(X, y > 0)
    assert model.n_iter_ < 30
    assert model.dual_gap_ < 1e-12


@pytest.mark.parametrize("copies", [0, 2])
@pytest.mark.parametrize("units", [1e5, [1e9] + [1] * 299], ids=["all", "one"])
def test_leave_one_out_on_wide_tables_in_large_units(units, copies, rng):
    X, y = rng.normal(size=(25, 300)) * units, rng.normal(size=25)
    X[:copies] = X[-1]

    def left_out(i):
        A, b = np.delete(X, i, 0), np.delete(y, i)
        U, singular, Vt = np.linalg.svd(A - A.mean(axis=0), full_matrices=False)
        gains = singular / (singular**2 + 1) * (singular > 1e-13 * singular[0])
        return b.mean() + (X[i] - A.mean(axis=0)) @ Vt.T @ (gains * ((b - b.mean()) @ U))

    expected = np.mean([(y[i] - left_out(i)) ** 2 for i in range(25)])
    assert -fastfs.RidgeCV([1.0]).fit(X, y).best_score_ == pytest.approx(expected, rel=1e-4)


def one_hot_rows(n, rng):
    """Three categories, so three null directions. Equal fractions round alike in long sums."""
    levels = np.c_[rng.random(n) < 0.03, rng.integers(0, [10, 30], (n, 2))]
    return normalize(OneHotEncoder().fit_transform(levels))


@pytest.mark.parametrize(("n", "dense"), [(100_000, True), (400_000, False)])
def test_whitening_leaves_the_null_directions_of_one_hot_columns_at_zero(n, dense, rng):
    X = one_hot_rows(n, rng)
    spreads = fastfs.PCA(whiten=True).fit_transform(X.toarray() if dense else X).std(axis=0, ddof=1)
    assert_allclose(spreads, [1] * 39 + [0] * 3, atol=1e-6)


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_unpenalised_ridge_on_one_hot_columns_has_the_least_weights(dense, weighted, rng):
    X, weights = one_hot_rows(5000, rng), rng.choice([0.1, 0.7], 5000) if weighted else None
    y = X @ rng.normal(size=42) + rng.normal(size=5000)
    found = fastfs.Ridge(0).fit(X.toarray() if dense else X, y, weights)
    expected = LinearRegression(tol=1e-9).fit(X.toarray(), y, weights)
    assert_allclose(found.coef_, expected.coef_, atol=1e-8)


@each_form
def test_null_directions_of_one_hot_columns_are_neither_tight_nor_separating(form, rng):
    X = one_hot_rows(100_000, rng).toarray()
    y = X[:, 5] + rng.normal(size=len(X)) > 0
    assert fastfs.ClusteringTransform(rotate=True).fit(form(X), y).n_components_ == 39
    found = fastfs.KarhunenLoeve(42, matrix="within", order="separability").fit(form(X), y)
    assert (found.eigenvalues_[:39] > 1e-6).all() and not found.separability_[39:].any()


def two_classes(rng):
    X = rng.normal(size=(2000, 8))
    return X, X[:, 1:4] @ [2, -3, 1.5] + 0.3 * rng.normal(size=2000) > 0


def log_odds(X, y):
    return fastfs.LDA().fit(X, y).decision_function(X)


@each_form
@pytest.mark.parametrize("unit", [1e4, 1e6, 1e9])
def test_lda_finds_a_duration_between_two_times(form, unit, rng):
    X, y = two_classes(rng)
    expected = log_odds(X, y)
    X[:, 0] *= unit
    X[:, 1] += X[:, 0]
    assert_allclose(log_odds(form(X), y), expected, atol=1e-4)


@pytest.mark.parametrize(("n", "flagged"), [(60, False), (100, False), (900, True)])
def test_lda_finds_a_duration_in_few_rows_and_beside_a_flag(n, flagged, rng):
    y = np.arange(n) % (2 + flagged)
    starts, durations = 1.7e9 + rng.integers(3e7, size=n), rng.normal(30 + 10 * y, 5).round()
    plain, timed = (
        np.column_stack([starts, second, *[y == 0] * flagged])
        for second in (durations, starts + durations)
    )
    found, expected = (fastfs.LDA().fit(X, y).predict_proba(X) for X in (timed, plain))
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("size", [1e7, 1e8, 1e10])
def test_lda_under_a_row_of_sentinels(size, rng):
    X, y = two_classes(rng)
    X[0] = 1e5
    expected = log_odds(X, y)
    X[0] = size
    assert_allclose(log_odds(X, y)[1:], expected[1:], atol=1e-3)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 0), (np.float64, 1e8)])
def test_the_rounding_of_a_total_adds_nothing_to_lda(dtype, offset, rng):
    X, y = two_classes(rng)
    with_total = np.column_stack([X, 0.3 * X[:, 1] + X[:, 2]]) + offset
    assert_allclose(log_odds(with_total.astype(dtype), y), log_odds(X, y), atol=1e-4)


@each_form
@pytest.mark.parametrize("rounded", [lambda X: X.round(6), lambda X: np.float64(np.float32(X))])
def test_lda_gives_no_weight_to_the_rounding_of_a_file(form, rounded, rng):
    X, y = two_classes(rng)
    mixed = X @ rng.normal(size=(8, 100))
    found = fastfs.LDA().fit(form(rounded(mixed)), y).decision_function(mixed.round(3))
    assert_allclose(found, log_odds(X, y), atol=0.1)


def test_lda_tells_a_duration_from_rounding_in_chunks(rng):
    X, y = two_classes(rng)
    expected = log_odds(X, y)
    X[:, 0] *= 1e7
    X[:, 1] += X[:, 0]
    X = np.column_stack([X, X[:, 2] + X[:, 3]])
    lda = fastfs.LDA().fit(da.from_array(X.round(6), (700, -1)), y)
    assert_allclose(lda.decision_function(X.round(3)), expected, atol=0.1)
