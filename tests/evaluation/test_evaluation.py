import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.manifold import trustworthiness
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import fastfs
from fastfs import (
    MRMR,
    PCA,
    SURF,
    LassoSelector,
    MultiSURF,
    ReliefF,
    StabilitySelector,
    SubsetSelector,
    dimension_curve,
    embedding_quality,
    fisher_score,
    hughes_accuracy,
    permutation_test,
)

WINE = load_wine(return_X_y=True)


@pytest.mark.parametrize(
    ("reducer", "name"),
    [(PCA(), "n_components"), (SelectKBest(), "k")]
    + [
        (r, "n_features_to_select")
        for r in (
            ReliefF(),
            MRMR(),
            SubsetSelector(),
            SubsetSelector(search="backward"),
            LassoSelector(),
        )
    ],
    ids=str,
)
def test_the_curve_equals_a_grid_search_over_a_pipeline(reducer, name):
    curve = dimension_curve(
        reducer, *WINE, sizes=[1, 3, 6], estimator=LinearDiscriminantAnalysis(), cv=3
    )
    search = GridSearchCV(
        Pipeline([("r", reducer), ("e", LinearDiscriminantAnalysis())]),
        {f"r__{name}": [1, 3, 6]},
        cv=3,
    )
    assert_allclose(curve.mean_scores, search.fit(*WINE).cv_results_["mean_test_score"])
    assert curve.one_se_size <= curve.best_size == search.best_params_[f"r__{name}"]
    assert curve.nested_score == pytest.approx(cross_val_score(search, *WINE, cv=3).mean())


def test_the_curve_shows_chance_on_shuffled_labels_and_takes_text(rng):
    curve = dimension_curve(ReliefF(), rng.normal(size=(120, 2000)), np.arange(120) % 2)
    assert abs(curve.mean_scores.mean() - 0.5) < 0.1 > abs(curve.nested_score - 0.5)
    frame = pd.DataFrame(
        {"x": np.append(rng.normal(size=99), np.nan), "kind": rng.choice(list("abc"), 100)}
    )
    assert dimension_curve(MRMR(), frame, frame["kind"] == "b").mean_scores[0] == 1


@pytest.mark.parametrize(("M", "m"), [(1, 5), (2, 0), (2, 3), (8, 10), (50, 20)])
def test_hughes_accuracy_against_simulation(M, m, rng):
    p, q = rng.dirichlet(np.ones(M), (2, 40_000))
    share = (1 + np.sign(rng.multinomial(m, p) - rng.multinomial(m, q))) / 2
    assert hughes_accuracy(M, m) == pytest.approx(
        (share * p + (1 - share) * q).sum(axis=1).mean() / 2, abs=2e-3
    )


def test_hughes_accuracy_peaks_and_has_its_limit():
    cells = 2.0 ** np.arange(1, 60)
    table = hughes_accuracy(cells, [[100], [np.inf]])
    assert 0 < table[0].argmax() < 10
    assert_allclose(table[:, -1], [0.5, 0.75])
    assert_allclose(
        hughes_accuracy(cells[:4], 10**6), (3 * cells[:4] - 2) / (4 * cells[:4] - 2), atol=1e-5
    )


@pytest.mark.parametrize("selector", [None, ReliefF(3), SelectKBest(k=3)], ids=repr)
def test_stability(selector, rng):
    X, y = rng.normal(size=(300, 60)), np.arange(300) % 2
    noise = StabilitySelector(selector, threshold=None, n_subsamples=20, random_state=0).fit(X, y)
    X[:, :3] += 1.5 * y[:, None]
    real = StabilitySelector(selector, n_subsamples=20, threshold=0.9, random_state=0).fit(X, y)
    assert real.get_support(indices=True).tolist() == [0, 1, 2]
    assert noise.stability_ < 0.4 < real.stability_ <= 1


@pytest.mark.parametrize(
    "selector",
    [
        SURF(star=True),
        MultiSURF(),
        MultiSURF(star=True, n_targets=30, random_state=0),
        ReliefF(),
        ReliefF(n_targets=30, random_state=0),
    ],
    ids=repr,
)
@pytest.mark.parametrize("quantity", [False, True])
@pytest.mark.parametrize("gaps", [0, 0.1])
def test_reused_neighbourhoods_equal_refits(selector, quantity, gaps, rng):
    X = np.column_stack([rng.normal(size=(100, 4)), rng.integers(0, 3, (100, 3))])
    X[rng.random(X.shape) < gaps] = np.nan
    y = rng.normal(size=100) if quantity else rng.integers(0, 3, 100)
    orders = np.array([rng.permutation(100) for _ in range(3)])
    expected = [clone(selector).fit(X, y[order]).feature_importances_ for order in orders]
    assert_allclose(clone(selector)._score_shuffles(X, y, orders), expected, atol=1e-6)


@pytest.mark.parametrize(
    "selector", [fisher_score, MultiSURF(), ReliefF()], ids=["fisher", "surf", "relieff"]
)
def test_p_values_are_calibrated_on_noise(selector, rng):
    tests = [
        permutation_test(selector, rng.normal(size=(60, 100)), np.arange(60) % 2, 39, n_jobs=1)
        for _ in range(30)
    ]
    pvalues = np.concatenate([test.pvalues for test in tests])
    assert_allclose(
        [np.mean(pvalues <= level) for level in (0.01, 0.05, 0.5)], [0.01, 0.05, 0.5], rtol=0.4
    )
    assert sum(test.familywise_pvalues.min() <= 0.05 for test in tests) <= 5


def test_a_few_real_columns_among_thousands(rng):
    X, y = rng.normal(size=(150, 4000)), np.arange(150) % 2
    X[:, :3] += 1.5 * y[:, None]
    test = permutation_test(fisher_score, X, y, n_jobs=1)
    assert (
        np.flatnonzero(test.qvalues < 0.02).tolist()
        == np.flatnonzero(test.familywise_pvalues < 0.01).tolist()
        == [0, 1, 2]
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_embedding_quality(form, rng):
    X = rng.normal(size=(333, 6))
    Z, y = X[:, :2], X[:, 0] > 0
    found = embedding_quality(form(X), Z, y, n_neighbors=7)
    assert_allclose(
        found[:2], [trustworthiness(X, Z, n_neighbors=7), trustworthiness(Z, X, n_neighbors=7)]
    )
    assert 0.9 < found.neighbor_accuracy < 1
    assert fastfs.embedding_quality(X, np.zeros((333, 1))).trustworthiness < 0.7
    assert embedding_quality(X > 0, X > 0)[:2] == (1, 1)


def test_a_pipeline_as_the_reducer():
    assert (
        dimension_curve(make_pipeline(StandardScaler(), PCA()), *WINE, sizes=[3]).nested_score > 0.9
    )


def test_default_stability_on_a_narrow_table_leaves_the_warning_filters_alone(rng):
    X, before = rng.normal(size=(300, 10)), list(warnings.filters)
    with ThreadPoolExecutor(3) as pool:
        fits = list(
            pool.map(
                lambda _: StabilitySelector(n_subsamples=5, n_jobs=1).fit(X, X[:, :5].sum(axis=1)),
                range(3),
            )
        )
    assert all(fit.get_support(indices=True).tolist() == [0, 1, 2, 3, 4] for fit in fits)
    assert warnings.filters == before


@pytest.mark.parametrize("search", ["forward", "backward"])
@pytest.mark.parametrize(
    ("options", "ends"), [({}, (1, 13)), ({"include": [2, 3], "exclude": [0]}, (2, 12))]
)
def test_default_sizes_suit_a_subset_search(search, options, ends):
    X, y = load_wine(return_X_y=True)
    selector = fastfs.SubsetSelector(search=search, **options)
    curve = fastfs.dimension_curve(selector, X, y, nested=False)
    assert (curve.sizes[0], curve.sizes[-1]) == ends
    alone = fastfs.dimension_curve(selector, X, y, curve.sizes[2:3], nested=False)
    assert_allclose(alone.scores[0], curve.scores[2])


def test_the_default_curve_survives_rows_sorted_by_class(rng):
    X = rng.integers(0, 2, (600, 8))
    y = rng.random(600) < np.where(X[:, 0], 0.9, 0.1)
    order = np.argsort(y, kind="stable")
    assert fastfs.dimension_curve(MRMR(), X[order], y[order], [1]).mean_scores[0] > 0.85


def test_scores_that_are_mostly_zero_keep_their_power(rng):
    X = rng.normal(size=(300, 200))
    test = fastfs.permutation_test(fastfs.information_gain, X, X[:, 0] > 0)
    assert np.flatnonzero(test.qvalues < 0.01).tolist() == [0]
    assert test.familywise_pvalues[0] == pytest.approx(1 / 200)


def test_relief_halves_on_threads_equal_those_in_turn(rng):
    X, y = rng.normal(size=(300, 1500)), np.arange(300) % 3
    one, two = (
        StabilitySelector(
            ReliefF(9), threshold=None, n_subsamples=6, n_jobs=n_jobs, random_state=0
        ).fit(X, y)
        for n_jobs in (1, 2)
    )
    assert one.ranking_.tolist() == two.ranking_.tolist()
    assert one.frequencies_.sum() == pytest.approx(9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("far", [np.arange(400) % 3, np.arange(400) % 50 == 49])
@pytest.mark.parametrize("kept_apart", [0, 1e7])
def test_embedding_quality_of_far_clusters(form, far, kept_apart, rng):
    X, Z = rng.normal(size=(400, 30)) + 1e7 * far[:, None], rng.normal(size=(400, 2))
    Z += kept_apart * far[:, None]

    def kept(ranked, chosen):
        ranks = cdist(ranked, ranked).argsort().argsort()
        neighbours = cdist(chosen, chosen).argsort()[:, 1:6]
        excess = (np.take_along_axis(ranks, neighbours, 1) - 5).clip(0).sum()
        return 1 - 2 * excess / (400 * 5 * (2 * 400 - 3 * 5 - 1))

    assert_allclose(embedding_quality(form(X), Z)[:2], [kept(X, Z), kept(Z, X)], atol=1e-5)


@pytest.mark.parametrize("commonest", [0.01, 0.8])
def test_embedding_quality_of_text_with_common_words_and_copies(commonest, rng):
    X = rng.random((600, 200)) * (rng.random((600, 200)) < np.geomspace(commonest, 0.05, 200))
    X[300:340], Z = X[:40], rng.normal(size=(600, 2))
    assert_allclose(embedding_quality(sparse.csr_array(X), Z)[:2], embedding_quality(X, Z)[:2])


@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [(2, "auto"), (2, "roc_auc"), (4, "auto"), (4, "neg_log_loss"), (4, "f1_macro"), (0, "auto")],
)
def test_the_default_neighbours_score_as_scikit_learns(n_classes, scoring, rng):
    X, y = rng.normal(size=(700, 6)), rng.normal(size=700)
    y = np.array(list("dbca"))[rng.integers(0, n_classes, 700)] if n_classes else y
    theirs = KNeighborsClassifier() if n_classes else KNeighborsRegressor()
    found, expected = (
        dimension_curve(PCA(), X, y, [1, 3, 6], estimator, scoring=scoring, nested=False).scores
        for estimator in (None, theirs)
    )
    assert_allclose(found, expected)
