import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn import linear_model
from sklearn.datasets import load_diabetes, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

from fastfs import (
    Lasso,
    LassoCV,
    LassoSelector,
    LogisticLasso,
    LogisticLassoCV,
    Ridge,
    RidgeCV,
    lasso_path,
)
from fastfs._engines import leave_one_out
from fastfs.linear_model._validation import choose_alpha

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
FORMS = [np.asarray, sparse.csr_array]


def problem(seed=0, n=60, p=10, density=1.0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(1, 1, (n, p)) + rng.normal(size=(n, 1))) * (rng.random((n, p)) < density)
    return X, X[:, :3] @ [2, -1, 1] + rng.normal(size=n), rng


def gap_of(X, y, w, b, alpha):
    r, centred = y - X @ w - b, y - y.mean()
    dual = r * min(1, len(y) * alpha / abs(X.T @ r).max())
    return (r @ r - centred @ centred + (centred - dual) @ (centred - dual)) / (
        2 * len(y)
    ) + alpha * abs(w).sum()


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@given(
    st.integers(0, 999),
    st.sampled_from([(40, 5, 1), (30, 150, 1), (200, 90, 0.5), (150, 600, 0.03)]),
    st.sampled_from(FORMS),
    st.sampled_from([1, 1, 0.5, 0]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_optimality_conditions(n_classes, seed, shape, form, l1_ratio, flags):
    X, y, rng = problem(seed, *shape)
    (intercept, positive, weighted), (n, p) = flags, X.shape
    weights, factors = (rng.uniform(0.2, 2, size) if weighted else np.ones(size) for size in (n, p))
    factors[-1] = 0 if weighted and not n_classes else 1
    y = y.argsort().argsort() * n_classes // n if n_classes else y
    options = {
        "fit_intercept": intercept,
        "positive": positive,
        "penalty_weights": factors,
        "sample_weight": weights,
    }
    loss = "logistic" if n_classes else "squared"
    path = lasso_path(
        form(X),
        y,
        5,
        eps=0.02,
        loss=loss,
        l1_ratio=l1_ratio,
        tol=1e-11 if l1_ratio or n_classes else 1e-13,  # the gap of a ridge is a square
        **options,
    )
    for place, alpha in enumerate(path.alphas):
        W = path.coefs[..., place].reshape(-1, p).T
        scores = X @ W + path.intercepts[..., place]
        if n_classes > 2:
            residuals = np.eye(n_classes)[y] - special.softmax(scores, axis=1)
        else:
            residuals = y[:, None] - (special.expit(scores) if n_classes else scores)
        residuals *= (weights / weights.sum())[:, None]
        pull = X.T @ residuals - alpha * (1 - l1_ratio) * factors[:, None] * W
        bar = alpha * l1_ratio * factors[:, None]
        assert ((pull if positive else abs(pull)) <= bar + 2e-5).all()
        assert_allclose(pull[W != 0], (bar * np.sign(W))[W != 0], atol=2e-5)
        assert not intercept or abs(residuals.sum(axis=0)).max() < 1e-6
        assert not positive or W.min() >= 0


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(60, 10, 1), (200, 1500, 1), (400, 3000, 0.02)])
def test_reported_gaps_equal_recomputed_ones(shape, form):
    X, y, _ = problem(1, *shape)
    path = lasso_path(form(X), y, 20, eps=0.01)
    gaps = [
        gap_of(X, y, w, b, alpha)
        for w, b, alpha in zip(path.coefs.T, path.intercepts, path.alphas, strict=True)
    ]
    assert_allclose(path.dual_gaps, gaps, atol=1e-10)
    assert max(gaps) <= 1e-6 * y.var()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(60, 10, 1), (400, 3000, 0.02)])
def test_reported_logistic_gaps_equal_recomputed_ones(shape, form):
    X, y, _ = problem(1, *shape)
    y = y > np.median(y)
    path = lasso_path(form(X), y, 10, eps=0.02, loss="logistic", fit_intercept=False, tol=1e-4)
    scores = X @ path.coefs
    R = y[:, None] - special.expit(scores)
    Q = y[:, None] - R * np.minimum(1, len(y) * path.alphas / abs(X.T @ R).max(axis=0))
    primal = (np.logaddexp(0, scores) - y[:, None] * scores).mean(axis=0)
    dual = (special.entr(Q) + special.entr(1 - Q)).mean(axis=0)
    gaps = primal + path.alphas * abs(path.coefs).sum(axis=0) - dual
    assert_allclose(path.dual_gaps, gaps, atol=1e-10)
    assert gaps.max() <= 1e-4 * y.var()


def test_diabetes_knots_and_entry_order(data):
    X, y = data.arrays("classic/diabetes_lars")
    knots = data.table("published/diabetes_lasso_knots").to_numpy()
    exact = linear_model.lars_path(X, y - y.mean(), method="lasso")[0]
    assert_allclose(lasso_path(X, y, exact).coefs.T, knots, atol=1e-3)
    used = lasso_path(X, y, 600, eps=1e-4).coefs != 0
    assert np.argsort(used.argmax(axis=1)).tolist() == [2, 8, 3, 6, 1, 9, 4, 7, 5, 0]
    assert np.count_nonzero(np.diff(used[6])) == 3


def test_prostate_table(data):
    men, table = data.table("classic/prostate"), data.table("published/esl_table_3_3")
    X = men.iloc[:, :8]
    X, y = ((X - X.mean()) / X.std())[men["train"] == 1], men["lpsa"][men["train"] == 1]
    assert_allclose(Lasso(0).fit(X, y).coef_, table["LS"][1:9], atol=5e-4)
    found = Lasso(0.20905).fit((X - X.mean()) / X.std(ddof=0), y)
    assert_allclose(found.coef_ / X.std(ddof=0), table["lasso"][1:9].fillna(0), atol=5e-4)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_weights_equal_repeated_rows_and_offsets_change_nothing(loss):
    X, y, rng = problem()
    y, counts = y if loss == "squared" else (y > 2).astype(int), rng.integers(0, 4, len(y))
    weighted = lasso_path(
        sparse.csr_array(X + 50), y + 100, 8, loss=loss, sample_weight=counts, tol=1e-10, eps=0.01
    )
    repeated = lasso_path(
        np.repeat(X, counts, axis=0), np.repeat(y, counts), 8, loss=loss, tol=1e-10, eps=0.01
    )
    assert_allclose(weighted.alphas, repeated.alphas)
    assert_allclose(weighted.coefs, repeated.coefs, atol=1e-5)
    assert not repeated.coefs[:, 0].any()
    assert lasso_path(
        X, y, [lasso_path(X, y, 1, loss=loss).alphas[0] * 0.999], loss=loss
    ).coefs.any()


def test_constant_y_and_running_out_of_iterations():
    X, y, _ = problem()
    flat = Lasso(0.1).fit(X, np.full(60, 0.1))
    assert (flat.coef_.any(), flat.intercept_) == (False, 0.1)
    with pytest.warns(ConvergenceWarning, match=f"gap of .* where {1e-6 * y.var():.3g} was asked"):
        Lasso(0.01, max_iter=1).fit(X, y)


def test_a_flat_region():
    X, _, rng = problem(0, 20, 50)
    y = X @ rng.normal(size=50)
    path = lasso_path(X, y, 30, eps=1e-6)
    assert_allclose(
        abs(Lasso(path.alphas[-1]).fit(X, y).coef_).sum(), abs(path.coefs[:, -1]).sum(), rtol=1e-6
    )


def test_float32_with_rare_flags(rng):
    X = np.column_stack([rng.normal(100, 1, (5000, 4)), rng.random((5000, 2)) < 0.002]).astype(
        np.float32
    )
    y = X @ [1, 0, 0, 2, 5, -5] + rng.normal(size=5000)
    found = Lasso(1e-3).fit(X, y).coef_
    assert found.dtype == np.float32
    assert_allclose(found, Lasso(1e-3).fit(X.astype(float), y).coef_, rtol=1e-6)


def test_free_and_excluded_columns():
    X, y, _ = problem(p=3)
    found = Lasso(100, penalty_weights=[0, 1, np.inf]).fit(X, y)
    assert_allclose(found.coef_, [np.polyfit(X[:, 0], y, 1)[0], 0, 0])
    assert_allclose(
        Lasso(penalty_weights=[0, 0, 0]).fit(X, y).coef_,
        linear_model.LinearRegression().fit(X, y).coef_,
    )


@pytest.mark.parametrize("p", [10, 300])
def test_elastic_net_and_warm_starts_equal_scikit_learn(p):
    X, y, _ = problem(p=p)
    model = Lasso(l1_ratio=0.7, warm_start=True, tol=1e-12)
    for alpha in (0.5, 0.05, 0.2, 50):
        peer = linear_model.ElasticNet(alpha, l1_ratio=0.7, tol=1e-12, max_iter=100_000).fit(X, y)
        assert_allclose(model.set_params(alpha=alpha).fit(X, y).coef_, peer.coef_, atol=1e-6)


def test_cross_validation_equals_scikit_learn():
    X, y = load_diabetes(return_X_y=True)
    found, peer = LassoCV().fit(X, y), linear_model.LassoCV(tol=1e-12, max_iter=100_000).fit(X, y)
    assert_allclose(found.mse_path_, peer.mse_path_, rtol=1e-7)
    assert found.alpha_ == pytest.approx(peer.alpha_)
    assert (
        LassoCV(found.alphas_[::-1], rule="1se").fit(X, y).alpha_
        == LassoCV(rule="1se").fit(X, y).alpha_
        > found.alpha_
    )
    assert LassoCV(l1_ratio=[0.1, 1]).fit(X, y).l1_ratio_ == 1


def test_one_standard_error_rule():
    errors = np.array([5, 3.4, 3.6, 3, 3.1])[:, None] + [-0.5, 0.5]
    assert (choose_alpha(errors, "min"), choose_alpha(errors, "1se")) == (3, 1)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("alpha", [1e-2, 1e-7, 0])
def test_separable_classes_end_cleanly(alpha, n_classes, rng):
    y = np.arange(30) % n_classes
    X = np.column_stack([y + rng.uniform(0, 0.5, 30), rng.normal(size=30)])
    for model in (LogisticLasso(alpha), LogisticLassoCV(10)):
        assert model.fit(X, y).score(X, y) == 1
        assert np.isfinite(model.predict_log_proba(X)).all()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(30, 10), (12, 40)])
def test_ridge_and_its_leave_one_out_errors(shape, intercept, form):
    X, y, rng = problem(0, *shape)
    X, weights, rows = X + 50 * intercept, rng.uniform(0.5, 2, len(y)), np.arange(len(y))

    def peer(alpha, kept):
        return linear_model.Ridge(alpha, fit_intercept=intercept, solver="svd").fit(
            X[kept], y[kept], weights[kept]
        )

    found = RidgeCV([10, 1, 0.01], fit_intercept=intercept).fit(form(X), y, weights)
    errors = [
        [(peer(alpha, rows != i).predict(X[[i]])[0] - y[i]) ** 2 for i in rows]
        for alpha in (10, 1, 0.01)
    ]
    assert_allclose(found.mse_path_, np.average(errors, axis=1, weights=weights), rtol=1e-7)
    for model in (found, Ridge(found.alpha_, fit_intercept=intercept).fit(form(X), y, weights)):
        assert_allclose(model.predict(X), peer(found.alpha_, rows).predict(X), atol=1e-8)


def test_wide_leave_one_out_errors_do_not_depend_on_the_other_alphas():
    X, y, _ = problem(0, 40, 90)
    alphas = np.geomspace(100, 0.01, 9)
    few, many = (RidgeCV(grid).fit(X, y).mse_path_ for grid in (alphas[::4], alphas))
    assert_allclose(few, many[::4])


@pytest.mark.parametrize("shape", [(300, 400), (900, 250)])
def test_sparse_ridge_by_conjugate_gradients_equals_dense(shape):
    X, y, rng = problem(0, *shape, 0.05)
    X, weights = X * np.geomspace(0.1, 10, shape[1]), rng.uniform(0.5, 2, len(y))
    found, expected = (Ridge().fit(form(X), y, weights) for form in FORMS[::-1])
    assert_allclose(found.coef_, expected.coef_, atol=1e-6)


def test_tiny_alphas_approach_least_squares():
    X, _, rng = problem(0, 30, 10)
    w = rng.normal(size=10)
    for model in (Lasso(1e-15), Ridge(1e-15), RidgeCV([1e-15])):
        assert_allclose(model.fit(X, X @ w + 3).coef_, w, atol=1e-8)


@pytest.mark.parametrize("load", [load_diabetes, load_wine, load_iris])
def test_selector_gives_exact_counts_whatever_the_units(load, rng):
    X, y = load(return_X_y=True)
    for count in (1, 2, 3, 4, None):
        kept = LassoSelector(count).fit(X, y).get_support()
        assert kept.sum() == count or count is None
        assert (
            LassoSelector(count).fit(X * 10.0 ** rng.integers(-6, 6, X.shape[1]), y).get_support()
            == kept
        ).all()


def test_selector_reports_original_columns_and_never_pads(rng):
    frame = pd.DataFrame(
        {
            "noise": rng.normal(size=300),
            "kind": rng.choice(list("abcd"), 300),
            "x": rng.normal(size=300),
            "flat": 1,
        }
    )
    y = frame["x"] + 2 * (frame["kind"] == "c") + rng.normal(0, 0.5, 300)
    assert LassoSelector().fit(frame, y).get_feature_names_out().tolist() == ["kind", "x"]
    with pytest.warns(UserWarning, match="Only 3 column"):
        assert LassoSelector(4).fit(frame, y).support_.sum() == 3


def test_sparse_memory_follows_the_non_zeros(rng):
    X = sparse.random_array((20_000, 100_000), density=1e-4, random_state=rng, format="csr")
    y = X[:, :50].sum(axis=1) + rng.normal(0, 0.01, 20_000)
    LassoSelector(2).fit(X[:, :200], y)
    tracemalloc.start()
    LassoSelector(20).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 100_000 * 8 / 200


@pytest.mark.parametrize("shape", [(200, 4), (40, 100)])
def test_ridge_beside_a_column_of_huge_units(shape, rng):
    X = rng.normal(size=shape)
    y, X[:, 2] = 2 * X[:, 0] + X[:, 1], 1.7e12 + rng.uniform(0, 3e10, len(X))
    X[:, 3] = X[:, 2] + rng.uniform(0, 1000, len(X))
    expected = linear_model.Ridge(solver="svd").fit(X, y).predict(X)
    for model in (Ridge(), RidgeCV([1])):
        assert_allclose(model.fit(X, y, np.ones(len(X))).predict(X), expected, atol=1e-3)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("alphas", [[1e4, 10, 0.1, 1e-3], [1, 0]])
def test_leave_one_out_on_columns_of_any_units(alphas, form, rng, monkeypatch):
    plain, units = rng.normal(size=(40, 9)) @ rng.normal(size=(9, 9)), np.geomspace(1e-2, 1e12, 9)
    y, weights = plain.sum(axis=1) + rng.normal(size=40), rng.uniform(0.5, 2, 40)
    design = np.column_stack([plain, np.ones(40)])

    def solve(alpha, weights):
        penalty = np.diag(np.append(alpha / units**2, 0))
        return np.linalg.solve(design.T * weights @ design + penalty, design.T @ (weights * y))

    errors = [
        [
            (design[i] @ solve(alpha, weights * kept) - y[i]) ** 2
            for i, kept in enumerate(1 - np.eye(40))
        ]
        for alpha in alphas
    ]
    monkeypatch.setattr(leave_one_out, "_by_svd", lambda *_: pytest.fail("It took an SVD."))
    model = RidgeCV(alphas).fit(form(plain * units), y, weights)
    assert_allclose(model.mse_path_, np.average(errors, axis=1, weights=weights), rtol=1e-8)
    assert_allclose(model.coef_ * units, solve(model.alpha_, weights)[:9], rtol=1e-7)


@pytest.mark.parametrize(("n", "p"), [(21, 20), (60, 5)])
def test_leave_one_out_where_a_row_is_fitted_exactly(n, p, rng):
    X = rng.normal(size=(n, p))
    y = X.sum(axis=1) + rng.normal(size=n)
    if n > p + 1:
        X[:, 4] = np.arange(n) == 1  # a level that is seen once
    errors = [
        (linear_model.LinearRegression().fit(X[kept], y[kept]).predict(X[~kept]) - y[~kept]) ** 2
        for kept in ~np.eye(n, dtype=bool)
    ]
    assert_allclose(RidgeCV().fit(X * 1e7, y).mse_path_, np.mean(errors), rtol=1e-6)


def test_a_stray_label_and_a_sparse_offset_change_nothing(rng):
    X = rng.normal(size=(100, 6))
    y = (2 * X[:, 0] + X[:, 1] > 0).astype(int)
    assert_allclose(
        LogisticLasso().fit(sparse.csr_array(X + 1e9), y).coef_,
        LogisticLasso().fit(X, y).coef_,
        atol=1e-3,
    )
    y[X[:, 0].argmax()] = 2
    with pytest.warns(UserWarning, match="least populated"):
        assert LassoSelector().fit(X, y).support_[:2].all()


def test_the_grid_goes_on_while_the_loss_falls():
    X, y = load_wine(return_X_y=True)
    assert LogisticLassoCV().fit(X, y).score(X, y) > 0.97


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_sparse_logistic_fit_with_most_columns_in_use_is_optimal(n_classes, rng):
    X = sparse.random_array((1500, 2500), density=0.01, format="csr", random_state=rng)
    y, alpha = rng.integers(0, n_classes, 1500), 1e-4
    model = LogisticLasso(alpha, tol=1e-9).fit(X, y)
    residuals = (np.eye(n_classes)[y] - model.predict_proba(X))[:, -len(model.coef_) :]
    pulls, used = (X.T @ residuals).T / 1500, model.coef_ != 0
    assert used.mean() > 0.15
    assert_allclose(pulls[used], alpha * np.sign(model.coef_[used]), rtol=1e-4)
    assert abs(pulls).max() <= alpha * (1 + 1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_rounding_does_not_select_a_copy(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 10))
    selector = LassoSelector(4).fit(np.hstack([X, X]), X[:, :6].sum(axis=1))
    assert selector.support_.sum() == 4
    assert selector.feature_importances_[selector.support_].min() > 1e-10


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions_take_repeated_and_unsorted_sparse_cells(kind, n_classes):
    rng = np.random.default_rng(0)
    indices = rng.integers(0, 30, 300)
    X = kind((rng.normal(size=300), indices.copy(), np.arange(0, 301, 10)), (30, 30))
    plain = X.toarray()
    model = LogisticLasso(0.01).fit(plain, np.arange(30) % n_classes)
    assert_allclose(model.predict_proba(X), model.predict_proba(plain), atol=1e-12)
    assert X.indices.tolist() == indices.tolist()
    X.data[7] = np.nan
    with pytest.raises(ValueError, match="missing values"):
        model.predict(X)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_array])
def test_a_path_that_turns_to_the_whole_matrix_stays_exact(form, intercept):
    X, y, rng = problem(2, *((700, 520, 1) if form is np.asarray else (3000, 150, 0.1)))
    X[:, 7], weights = 3, rng.random(len(y))
    options = {"fit_intercept": intercept, "tol": 1e-11}
    path = lasso_path(form(X), y, 30, sample_weight=weights, **options)
    residuals = (y[:, None] - X @ path.coefs - path.intercepts) * (weights / weights.sum())[:, None]
    pulls = X.T @ residuals / path.alphas
    assert abs(pulls).max() < 1 + 1e-6
    assert_allclose(pulls[path.coefs != 0], np.sign(path.coefs[path.coefs != 0]), atol=1e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("change", [1, -1, 1e3])
def test_a_warm_logistic_start_gives_the_cold_fit(change, n_classes, form):
    X, y, _ = problem(3, 200, 5)
    X, y = X + 30, y.argsort().argsort() * n_classes // 200
    warm = LogisticLasso(warm_start=True, tol=1e-9).fit(form(X), y).fit(form(change * X), y)
    cold = LogisticLasso(tol=1e-9).fit(change * X, y)
    assert_allclose(warm.predict_proba(change * X), cold.predict_proba(change * X), atol=1e-5)
    assert change != 1 or warm.n_iter_ == 1 < cold.n_iter_


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(420, 2600), (1700, 650)])
def test_paths_to_large_supports_reach_their_gaps(shape, order):
    X, y, _ = problem(4, *shape)
    path = lasso_path(np.array(X, order=order), y, 40)
    assert np.count_nonzero(path.coefs[:, -1]) > 200
    gaps = [
        gap_of(X, y, w, b, alpha)
        for w, b, alpha in zip(path.coefs.T, path.intercepts, path.alphas, strict=True)
    ]
    assert_allclose(path.dual_gaps, gaps, atol=1e-9)
    assert max(gaps) <= 1e-6 * y.var()


@pytest.mark.parametrize("share", [1e-2, 1e-4])
def test_one_alpha_whose_support_nears_the_count_of_rows(share):
    X, y, _ = problem(5, 200, 1500)
    alpha = share * lasso_path(X, y, 1).alphas[0]
    model = Lasso(alpha).fit(X, y)
    assert np.count_nonzero(model.coef_) > 100
    assert gap_of(X, y, model.coef_, model.intercept_, alpha) <= 1e-6 * y.var()
