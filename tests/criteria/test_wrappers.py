import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fastfs import SubsetSelector
from fastfs._engines.subset_factor import Groups
from fastfs.criteria._compiled import Compiled
from fastfs.criteria._wrapper import CrossValidation
from tests.criteria.test_criteria import bind, sample

CLASSIFIERS = [
    KNeighborsClassifier(),
    KNeighborsClassifier(40, weights="distance", p=1),
    make_pipeline(StandardScaler(), KNeighborsClassifier(4)),
    LDA(),
    LDA(solver="lsqr"),
    GaussianNB(var_smoothing=1e-3),
]
REGRESSORS = [KNeighborsRegressor(3, weights="distance"), LinearRegression(), Ridge(30.0)]


def assert_same_by_both_routes(criterion, X, y, items=None):
    compiled = bind(criterion, X, y, items)
    assert isinstance(compiled, Compiled)
    for method, arguments in [
        ("score_additions", ((), np.array([0, 3]))),
        ("score_additions", ((1, 2), np.array([0, 3, 4]))),
        ("score_removals", ((0, 1, 2, 3, 4), np.arange(5))),
        ("score_many", (Groups.of_sizes([0, 2, 1, 3, 4], [2, 3]),)),
    ]:
        assert_allclose(
            getattr(compiled, method)(*arguments),
            getattr(compiled.general, method)(*arguments),
            atol=1e-10,
        )


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize(
    ("scoring", "n_classes"),
    [
        (None, 3),
        ("balanced_accuracy", 2),
        ("f1_macro", 3),
        ("roc_auc", 2),
        ("roc_auc_ovr", 3),
        ("neg_log_loss", 2),
        ("neg_log_loss", 3),
    ],
)
def test_compiled_classifiers_equal_scikit_learn(estimator, scoring, n_classes):
    X, y = sample(0, 131, 5, n_classes)
    assert_same_by_both_routes(CrossValidation(estimator, 2, scoring), X * [1, 3, 0.5, 1, 8], y)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=repr)
@pytest.mark.parametrize(
    "scoring",
    [None, "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"],
)
def test_compiled_regressors_equal_scikit_learn(estimator, scoring):
    X, y = sample(1, 131, 5)
    assert_same_by_both_routes(CrossValidation(estimator, 2, scoring), X, X[:, 0] + y)


@pytest.mark.parametrize(
    "estimator", [KNeighborsClassifier(), LDA(), GaussianNB(), LinearRegression()], ids=repr
)
def test_groups_copies_and_constants(estimator):
    X, y = sample(2, 131, 5)
    y = y + X[:, 0] if isinstance(estimator, LinearRegression) else y
    X = np.column_stack([X, X[:, 1], np.ones(131)])
    assert_same_by_both_routes(
        CrossValidation(estimator, 2), X, y, Groups.of_sizes([0, 6, 1, 2, 3, 5, 4], [2, 1, 2, 1, 1])
    )
    assert_same_by_both_routes(CrossValidation(estimator, 2), X[:, [0, 1, 2, 5, 6]], y)


@pytest.mark.parametrize(
    "estimator",
    [
        KNeighborsClassifier(metric="chebyshev"),
        LDA(solver="lsqr", shrinkage=0.1),
        GaussianNB(priors=[0.2, 0.3, 0.5]),
    ],
    ids=repr,
)
def test_other_settings_go_to_scikit_learn(estimator):
    X, y = sample(3)
    selector = SubsetSelector(2, criterion=estimator).fit(X, y)
    assert selector.score_ == pytest.approx(
        cross_val_score(estimator, X[:, selector.subset_], y).mean()
    )


def test_worker_processes_give_the_same_result():
    X, y = sample(3)
    one, two = (
        SubsetSelector(2, criterion=LogisticRegression(), n_jobs=n).fit(X, y) for n in (1, 2)
    )
    assert (one.score_, one.subset_.tolist()) == (two.score_, two.subset_.tolist())


@pytest.mark.parametrize(
    "estimator", [KNeighborsClassifier(), LDA(), LogisticRegression()], ids=repr
)
def test_rare_positives_do_not_tie_every_subset(estimator, rng):
    y = np.arange(2000) % 50 == 0
    X = rng.normal(size=(2000, 8))
    X[:, 6:] += 1.5 * y[:, None]
    assert SubsetSelector(2, criterion=estimator).fit(X, y).subset_.tolist() == [6, 7]


def test_grouped_cross_validation():
    X, y = sample(4)
    groups, y = np.arange(90) // 6, y + X[:, 0]
    selector = SubsetSelector(2, criterion=Ridge()).fit(X, y, groups=groups)
    assert selector.score_ == pytest.approx(
        cross_val_score(Ridge(), X[:, selector.subset_], y, cv=GroupKFold(), groups=groups).mean()
    )


@pytest.mark.parametrize("size", [1, "auto"])
def test_frames_reach_a_pipeline_untouched(size, rng):
    y = np.arange(60) % 2
    frame = pd.DataFrame(
        {
            "gappy": np.append(rng.normal(size=59), np.nan),
            "kind": pd.Categorical(np.where(y, "a", "b")),
        }
    )
    prepare = make_column_transformer(
        (SimpleImputer(), make_column_selector(dtype_include="number")),
        (OneHotEncoder(), make_column_selector(dtype_include="category")),
    )
    selector = SubsetSelector(
        size, criterion=make_pipeline(prepare, DecisionTreeClassifier()), cv=2, n_jobs=1
    )
    assert selector.fit(frame, y).get_feature_names_out().tolist() == ["kind"]


def test_an_inner_error_names_the_subset():
    by_position = make_pipeline(make_column_transformer((StandardScaler(), [0, 1, 2])), LDA())
    with pytest.raises(ValueError, match=r"scoring the columns \[0\].\n.*make_column_selector"):
        SubsetSelector(2, criterion=by_position).fit(*sample(0))
    with pytest.raises(ValueError, match="Every subset scored NaN"):
        SubsetSelector(2, criterion=lambda X, y: np.nan).fit(*sample(0))


def test_fewer_positives_than_folds(rng):
    y = np.arange(100) >= 97
    X = rng.normal(size=(100, 4)) + np.outer(y, [0, 0, 0, 8])
    assert SubsetSelector(1, criterion=KNeighborsClassifier()).fit(X, y).subset_.tolist() == [3]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("estimator", [KNeighborsClassifier(), REGRESSORS[0]], ids=repr)
def test_neighbours_on_narrow_and_wide_subsets_of_any_form(estimator, form):
    X, y = sample(0, 1201, 90)
    y = y + X[:, 0] if estimator in REGRESSORS else y
    subsets = Groups.of_sizes([0, 2, *range(80), *range(40, 90)], [2, 80, 50])
    compiled = bind(CrossValidation(estimator, 2), form(X), y)
    assert isinstance(compiled, Compiled)
    expected = bind(CrossValidation(estimator, 2), X, y).general.score_many(subsets)
    assert_allclose(compiled.score_many(subsets), expected, atol=1e-10)


@pytest.mark.parametrize("p", [1, 2])
def test_neighbours_never_make_a_wide_sparse_subset_dense(p):
    X = sparse.csr_matrix(
        np.random.default_rng(0).random((1000, 20_000), np.float32) < 0.002, dtype=float
    )
    evaluator = bind(CrossValidation(KNeighborsClassifier(p=p), 2), X, np.arange(1000) % 2)
    evaluator.score_additions(range(19_000), np.array([19_000]))  # compiles
    tracemalloc.start()
    evaluator.score_additions(range(19_000), np.array([19_001]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [(LDA(), "neg_log_loss"), (LDA(solver="lsqr"), None), (LinearRegression(), None)],
    ids=repr,
)
@pytest.mark.parametrize("stray", [0, 1e-9, 1e-4, 1])
def test_exactly_dependent_columns_need_no_refit(estimator, scoring, stray, rng):
    levels = rng.integers(0, 3, 150)
    X = np.column_stack([np.eye(3)[levels], rng.normal(size=150), np.zeros(150)])
    X[:, 4] = 3 * X[:, 3] + 1
    X[7, [0, 4]] += stray  # one row, which each fold either trains or tests on
    y = levels + X[:, 3] + rng.normal(size=150)
    y = y if isinstance(estimator, LinearRegression) else np.digitize(y, [0.5, 2])
    criterion = CrossValidation(estimator, scoring=scoring)
    assert_same_by_both_routes(criterion, X, y)
    compiled = bind(criterion, X, y)
    if stray == 0 and getattr(estimator, "solver", "svd") == "svd":
        compiled.general = None
    assert np.isfinite(compiled.score_removals(range(5), np.arange(5))).all()
    assert np.isfinite(compiled.score_additions((1, 2, 3), np.array([0, 4]))).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("estimator", [LinearRegression(), Ridge()], ids=repr)
def test_a_fold_may_train_on_a_constant_y(estimator, rng):
    X, y = rng.normal(size=(50, 5)), 1.5 * (np.arange(50) == 3)
    assert_same_by_both_routes(CrossValidation(estimator, scoring="neg_mean_squared_error"), X, y)
