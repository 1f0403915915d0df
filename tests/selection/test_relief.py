import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

from fastfs import SURF, MultiSURF, Relief, ReliefF, TuRF
from fastfs._engines import pair_space
from tests.reference import relief as reference

MADELON = [28, 48, 64, 105, 128, 153, 241, 281, 318, 336]
MADELON += [338, 378, 433, 442, 451, 453, 455, 472, 475, 493]
FAMILY = [Relief, ReliefF, SURF, MultiSURF]


@pytest.fixture(autouse=True)
def sparse_kernels_on_small_tables(monkeypatch):
    monkeypatch.setattr(pair_space, "_BLOCK_CELLS", 0)


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n = draw(st.sampled_from([6, 31, 64, 65, 140, 270]))
    widths = [draw(st.sampled_from(choices)) for choices in ([0, 1, 5, 33], [0, 2, 130], [1, 3])]
    X = np.column_stack(
        [
            rng.lognormal(size=(n, widths[0])),
            rng.integers(0, 3, (n, widths[1])),
            rng.integers(0, 5, (n, widths[2])),
        ]
    )
    X[rng.random(X.shape) < draw(st.sampled_from([0, 0, 0.05, 0.4]))] = np.nan
    return X, draw(st.sampled_from([np.asarray, sparse.csr_array]))(X), rng


def assert_scores(selector, expected, tolerance=1e-6):
    np.testing.assert_allclose(selector.feature_importances_, expected, rtol=0, atol=tolerance)


@given(tables(), st.sampled_from([1, 10, 200]), st.integers(2, 5))
def test_relieff_follows_its_equations(drawn, k, n_classes):
    X, given_X, rng = drawn
    y = np.append([0, 1], rng.geometric(0.5, len(X) - 2) % n_classes)
    found = ReliefF(n_neighbors=k, task="classification").fit(given_X, y)
    assert_scores(found, reference.relieff(X, y, found.discrete_features_, k))


@given(tables())
def test_relief_and_rrelieff_follow_their_equations(drawn):
    X, given_X, rng = drawn
    y = rng.normal(size=len(X))
    found = ReliefF().fit(given_X, y)
    assert_scores(found, reference.rrelieff(X, y, found.discrete_features_))
    y = y > np.median(y)
    assert_scores(Relief().fit(given_X, y), reference.relieff(X, y, found.discrete_features_, 1, 2))


@pytest.mark.parametrize("cls", [SURF, MultiSURF])
@given(tables(), st.booleans(), st.booleans())
def test_surf_follows_its_equations(cls, drawn, star, quantity):
    X, given_X, rng = drawn
    y = rng.normal(size=len(X)) if quantity else rng.permutation(len(X)) % 3
    found = cls(star=star).fit(given_X, y)
    assert_scores(
        found, reference.surf(X, y, found.discrete_features_, cls is MultiSURF, star, quantity)
    )


def test_sampled_targets_are_scored_against_all_rows(rng):
    X, y = rng.normal(size=(200, 8)), rng.integers(0, 3, 200)
    X[rng.random(X.shape) < 0.1] = np.nan
    targets = np.sort(np.random.RandomState(3).choice(200, 70, replace=False))
    assert_scores(
        ReliefF(n_targets=70, random_state=3).fit(X, y),
        reference.relieff(X, y, False, targets=targets),
    )
    expected = reference.surf(X, y, False, True, targets=targets)
    assert_scores(MultiSURF(n_targets=0.35, random_state=3).fit(X, y), expected)


@pytest.mark.parametrize("n_targets", [None, 100])
def test_surf_on_rows_enough_to_be_sorted(n_targets, rng):
    X, y = rng.normal(size=(1100, 3)), rng.integers(0, 3, 1100)
    targets = n_targets and np.random.RandomState(0).choice(1100, n_targets, replace=False)
    found = MultiSURF(star=True, n_targets=n_targets, random_state=0).fit(X, y)
    assert_scores(found, reference.surf(X, y, False, True, star=True, targets=targets))


def test_nominal_columns_of_many_levels(rng):
    X = np.column_stack([rng.integers(0, [6, 40, 900], (500, 3)), rng.normal(size=500)])
    y = X[:, 0] % 2
    X[rng.random(X.shape) < 0.05] = np.nan
    nominal = np.array([True, True, True, False])
    for given_X in (X, sparse.csr_array(X)):
        assert_scores(
            ReliefF(discrete_features=nominal).fit(given_X, y), reference.relieff(X, y, nominal)
        )


@pytest.mark.parametrize("cls", FAMILY)
def test_identical_bits_at_any_n_jobs(cls, rng):
    X = np.column_stack([rng.normal(size=(3000, 40)), rng.integers(0, 3, (3000, 20))])
    y = rng.integers(0, 2, 3000)
    first, *others = (cls(n_jobs=n).fit(X, y).feature_importances_ for n in (1, 2, 5))
    assert all(first.tobytes() == other.tobytes() for other in others)


@pytest.mark.parametrize("n", [8, 80])
def test_a_copy_of_the_label_scores_one(n, rng):
    y = np.arange(n) % 2
    scores = ReliefF().fit(np.column_stack([y, rng.random(n)]), y).feature_importances_
    assert scores[0] == pytest.approx(1)
    assert abs(scores[1]) < 1


def test_far_clusters_and_a_class_of_one_row():
    X = np.array([[0.0], [1], [2], [98], [99], [100]])
    # Misses average 97.5 and hits 4 / 3, out of a range of 100.
    assert_scores(ReliefF(n_neighbors=2).fit(X, [0, 0, 0, 1, 1, 1]), [(97.5 - 4 / 3) / 100])
    y = np.array([0, 0, 0, 1, 1, 2])
    assert_scores(ReliefF(n_neighbors=2).fit(X, y), reference.relieff(X, y, False, 2))


@pytest.mark.parametrize("cls", FAMILY)
@pytest.mark.parametrize("other_gaps", [0, 12])
@pytest.mark.parametrize("constant", [[1.0] * 80, [1.0] * 79 + [np.nan]])
def test_constant_and_empty_columns_change_no_score(cls, other_gaps, constant, rng):
    X, y = rng.normal(size=(80, 9)), rng.integers(0, 2, 80)
    X[:other_gaps, 0] = np.nan
    padded = cls().fit(np.column_stack([X, constant, np.full(80, np.nan)]), y)
    assert_scores(padded, [*cls().fit(X, y).feature_importances_, 0, 0])
    assert padded.ranking_[-2:].tolist() == [10, 11]


def test_count_fraction_and_threshold(rng):
    X = rng.normal(size=(300, 30))
    y = X[:, 3] + X[:, 7] > 0

    def kept(**params):
        return ReliefF(**params).fit(X, y).get_support(indices=True).tolist()

    assert (len(kept()), len(kept(n_features_to_select=0.1))) == (10, 3)
    assert (
        kept(threshold=0.02)
        == kept(n_features_to_select=2)
        == kept(threshold=0.02, n_features_to_select=5)
        == [3, 7]
    )
    with pytest.warns(UserWarning, match="No column reaches"):
        assert kept(threshold=0.9) == []
    with pytest.raises(ValueError, match="only 30"):
        kept(n_features_to_select=31)


def test_turf_ranks_columns_by_when_they_left(rng):
    X, y = rng.normal(size=(100, 5)), rng.integers(0, 2, 100)
    left, dropped = np.arange(5), []
    for n_kept in (3, 2, 1):
        order = left[np.argsort(ReliefF().fit(X[:, left], y).ranking_)]
        left, dropped = np.sort(order[:n_kept]), [*order[n_kept:], *dropped]
    turf = TuRF(n_features_to_select=1).fit(X, y)
    assert np.argsort(turf.ranking_).tolist() == [*left, *dropped]
    assert turf.get_support(indices=True).tolist() == left.tolist()


def test_turf_finds_a_pair_that_one_round_misses(data, rng):
    X, y = data.arrays("gametes/binary")
    X = np.column_stack([X, rng.integers(0, 3, (len(X), 300))])
    turf = TuRF(MultiSURF(), n_features_to_select=2, step=0.2).fit(X, y)
    assert turf.get_support(indices=True).tolist() == [18, 19]


def test_sparse_input_is_not_densified(rng):
    X = sparse.random_array((1000, 400_000), density=5e-5, random_state=rng, format="csr")
    ReliefF().fit(X[:50, :50], np.arange(50) % 2)
    tracemalloc.start()
    ReliefF().fit(X, np.arange(1000) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 400_000 / 4


def test_matlab_iris_weights(data):
    iris = data.table("classic/iris")
    assert_scores(
        ReliefF().fit(iris.iloc[:, :4], iris["Species"]), [0.1399, 0.1226, 0.3590, 0.3754], 2e-4
    )


@pytest.mark.parametrize("cls", [SURF, MultiSURF])
@pytest.mark.parametrize("star", [False, True])
def test_published_surf_scores(data, cls, star):
    X, y, names = data.arrays("gametes/binary", ["X", "y", "feature_names"])
    published = data.table("published/skrebate_scores", index_col="feature")
    call = f"{cls.__name__}{'star' * star}(categorical_features=all)"
    assert_scores(cls(star=star).fit(X, y), published[published["call"] == call]["score"][names])


@pytest.mark.parametrize(
    "selector", [ReliefF(2), SURF(2), MultiSURF(2), MultiSURF(2, star=True)], ids=repr
)
@pytest.mark.parametrize(
    "name", ["binary", "multiclass", "continuous_endpoint", "missing_values", "mixed_attributes"]
)
def test_gametes_pairs(data, name, selector):
    assert selector.fit(*data.arrays(f"gametes/{name}")).get_support(indices=True).tolist() == [
        18,
        19,
    ]


def test_main_effect_multiplexer_and_madelon(data):
    for name, expected in [
        ("gametes/main_effect", [19]),
        ("gametes/multiplexer6", [0, 1]),
        ("asu/madelon", MADELON),
    ]:
        assert (
            ReliefF(len(expected)).fit(*data.arrays(name)).get_support(indices=True).tolist()
            == expected
        )


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_watermelon_straight_from_csv(data, read_csv):
    melons = read_csv(data.folder / "classic" / "watermelon_3.0.csv")
    with pytest.warns(UserWarning, match="编号"):
        selector = ReliefF(2).fit(melons[list(melons.columns[:-1])], melons["好瓜"])
    assert selector.get_feature_names_out().tolist() == ["编号", "纹理"]
    assert selector.discrete_features_.tolist() == [False] + [True] * 6 + [False] * 2


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("selector", [ReliefF(1), TuRF(n_features_to_select=1)])
@pytest.mark.parametrize("task", ["classes", "quantity"])
def test_rows_whose_neighbours_are_all_copies_still_select(selector, task, form, rng):
    selector = clone(selector)
    X = rng.integers(0, 2, (2000, 4))
    y = 2 * X[:, 3] + rng.normal(size=2000)
    with pytest.warns(UserWarning, match="copies"):
        selector.fit(form(X), y > 1 if task == "classes" else y)
    assert selector.get_support(indices=True).tolist() == [3]
