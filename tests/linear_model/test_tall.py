"""The shortcuts for tall tables: some rows of the Gram matrix, and every fold's moments at once."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import model_selection

from fastfs import Lasso, LassoCV, LassoSelector, lasso_path
from fastfs._core.table import read_table
from fastfs._core.threads import Workers
from fastfs._engines.descent import Penalty
from fastfs._engines.gram_rows import Forecast, SquaredByRows
from fastfs._engines.path import Path
from fastfs._engines.squared import Squared
from fastfs.linear_model import _problem


def sparse_signal(rng, n, p, noise=1.0):
    X = rng.normal(size=(n, p))
    X[:, 1:] += 0.5 * X[:, :-1]
    used = rng.choice(p, min(p, 9), replace=False)
    return X, X[:, used] @ np.geomspace(2, 0.05, len(used)) + noise * rng.normal(size=n) + 3


@given(
    seed=st.integers(0, 10_000),
    shape=st.tuples(st.integers(130, 1200), st.integers(66, 190)),
    order=st.sampled_from("CF"),
    flags=st.tuples(*[st.booleans()] * 4),
    l1_ratio=st.sampled_from([1.0, 0.6]),
    n_foreseen=st.integers(0, 30),
)
def test_a_wrong_forecast_gives_the_same_path(seed, shape, order, flags, l1_ratio, n_foreseen):
    rng, (n, p), (intercept, positive, weighted, uneven) = np.random.default_rng(seed), shape, flags
    X, y = sparse_signal(rng, n + p, p)
    X[:, 5] = 1e12 * intercept
    X = np.asarray(X + 1e4 * intercept, order=order)
    weights = rng.integers(0, 3, len(X)).astype(float) if weighted else None
    factors = rng.choice([0, 1, 2, np.inf], p, p=[0.03, 0.5, 0.37, 0.1]) if uneven else np.ones(p)
    data = read_table(X), y, weights, intercept, Workers()
    foreseen = Forecast(np.sort(rng.choice(p, n_foreseen, replace=False)), X[0] * intercept)
    penalty = Penalty(factors, l1_ratio, positive, 1e-12)
    ours = Path(SquaredByRows(*data, foreseen), penalty)
    whole = Path(Squared(*data, whole=True), penalty)
    assert ours.alpha_max == pytest.approx(whole.alpha_max, rel=1e-6)
    alphas = whole.alpha_max * np.geomspace(0.99, 0.03, 12)
    for a, b in zip(list(ours.follow(alphas)), list(whole.follow(alphas)), strict=True):
        assert_allclose(a.on(np.arange(p)), b.on(np.arange(p)), atol=1e-5)
        fitted = [X[0, s.coordinates] @ s.values + s.intercepts for s in (a, b)]
        assert_allclose(*fitted, atol=1e-4)


@pytest.fixture(scope="module")
def tall():
    return sparse_signal(np.random.default_rng(0), 40_001, 277)


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: lasso_path(X, y, 20, eps=0.01).coefs,
        lambda X, y: Lasso(0.03).fit(X, y, np.arange(len(y)) % 3).predict(X[:50]),
        lambda X, y: Lasso(0.5, warm_start=True).fit(X, y).set_params(alpha=0.03).fit(X, y).coef_,
        lambda X, y: Lasso(0.3).fit(X[:9000], y[:9000]).predict(X[:50]),
        lambda X, y: LassoSelector(8).fit(X * np.arange(1, 278), y).feature_importances_,
    ],
)
def test_a_forecast_spares_the_whole_matrix_and_changes_nothing(fit, tall, monkeypatch):
    losses = []
    monkeypatch.setattr(_problem, "Path", lambda *args: losses.append(args[0]) or Path(*args))
    found = fit(*tall)
    assert isinstance(losses[-1], SquaredByRows)
    assert len(losses[-1].at_hand) < 80
    monkeypatch.setattr(_problem, "forecast", lambda *_: None)
    assert_allclose(found, fit(*tall), atol=1e-9)


@pytest.mark.parametrize(
    ("fit", "noise", "first", "last"),
    [
        (lambda X, y: lasso_path(X, y, 20, eps=0.1, tol=1e-12).coefs, 1, False, False),
        (lambda X, y: lasso_path(X, y, 20, tol=1e-12).coefs, 1, True, True),
        (lambda X, y: lasso_path(X, y, 20, eps=0.1, tol=1e-12).coefs, 100, False, True),
        (lambda X, y: LassoSelector(12, tol=1e-12).fit(X, y).feature_importances_, 1, False, False),
        (lambda X, y: LassoSelector(60, tol=1e-12).fit(X, y).feature_importances_, 1, True, True),
    ],
)
def test_a_middling_table_gets_its_whole_matrix_only_if_many_enter(
    fit, noise, first, last, rng, monkeypatch
):
    X, y = sparse_signal(rng, 1500, 601, noise)
    seen = []

    def watched(loss, penalty):
        seen.append((loss, loss.whole))
        return Path(loss, penalty)

    monkeypatch.setattr(_problem, "Path", watched)
    found = fit(X, y)
    loss, whole_at_first = seen[-1]
    assert (whole_at_first, loss.whole) == (first, last)
    monkeypatch.setattr(_problem, "forecast", lambda *_: None)
    monkeypatch.setattr(_problem, "gram_is_cheap", lambda *_: False)
    assert_allclose(found, fit(X, y), atol=1e-7)


@pytest.mark.parametrize("row", [0, 500])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN.*column 200"), (np.inf, "infinity"), (1e200, "overflow")]
)
def test_a_bad_cell_is_named_in_or_out_of_the_sample(row, value, message, tall):
    X = tall[0].copy()
    X[row, 200] = value
    with pytest.raises(ValueError, match=message):
        Lasso(0.1).fit(X, tall[1])


@pytest.mark.parametrize(
    ("cv", "at_once"),
    [
        (model_selection.KFold(4, shuffle=True, random_state=0), True),
        (model_selection.TimeSeriesSplit(3), True),
        (model_selection.ShuffleSplit(1, random_state=0), True),
        (model_selection.ShuffleSplit(3, random_state=0), False),
        (model_selection.TimeSeriesSplit(3, gap=5), False),
        ([(np.arange(600) // 2 * 2, np.arange(600, 900))], False),
    ],
)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_fold_errors_equal_those_of_separate_fits(cv, at_once, intercept, form, rng):
    X, y = sparse_signal(rng, 900, 8)
    X[:, 3] = np.arange(900) > 850  # constant in some folds
    weights, alphas = rng.integers(0, 4, 900).astype(float), [0.5, 0.05, 0.001]
    options = {"fit_intercept": intercept, "tol": 1e-12}
    folds = list(model_selection.check_cv(cv).split(X))
    found = _problem.FoldMoments.of(read_table(form(X)), y, weights, folds, Workers())
    assert (found is not None) == at_once
    model = LassoCV(alphas, cv=folds, **options).fit(form(X), y, weights)
    for errors, (train, test) in zip(model.mse_path_.T, folds, strict=True):
        path = lasso_path(X[train], y[train], alphas, sample_weight=weights[train], **options)
        squares = (X[test] @ path.coefs + path.intercepts - y[test, None]) ** 2
        assert_allclose(errors, np.average(squares, axis=0, weights=weights[test]), rtol=1e-9)
    assert_allclose(model.coef_, Lasso(model.alpha_, **options).fit(X, y, weights).coef_, atol=1e-9)


def test_fold_errors_keep_their_digits_when_the_fit_is_nearly_exact(rng, monkeypatch):
    X, y = sparse_signal(rng, 600, 12)
    y, model = y + 1e8 * X[:, 0], LassoCV(penalty_weights=np.arange(12) > 0)
    found = model.fit(X, y).mse_path_
    monkeypatch.setattr(_problem.FoldMoments, "of", lambda *_: None)  # errors from the residuals
    assert_allclose(found, model.fit(X, y).mse_path_, rtol=1e-5)
