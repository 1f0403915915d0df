"""Cross-validation on sorted rows, rare classes and columns of many levels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, TimeSeriesSplit

from fastfs import (
    MRMR,
    PCA,
    LassoSelector,
    LasVegasWrapper,
    ReliefF,
    StabilitySelector,
    SubsetSelector,
    dimension_curve,
)
from fastfs._core.folds import make_folds
from fastfs._core.target import Target


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "selector",
    [
        LassoSelector(),
        SubsetSelector(2, criterion=LinearRegression()),
        StabilitySelector(n_subsamples=10),
    ],
)
def test_rows_sorted_by_a_quantity_keep_its_columns(selector, sign, rng):
    X = rng.normal(size=(300, 15))
    y = X[:, 0] + X[:, 1] + 2 * rng.normal(size=300)
    order = np.argsort(sign * y)
    assert selector.fit(X[order], y[order]).get_support()[:2].all()


def test_the_curve_sees_a_column_of_many_levels(rng):
    states = rng.integers(0, 50, 2000)
    X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
    X["state"], y = [f"s{state}" for state in states], states % 2 ^ (rng.random(2000) < 0.05)
    assert dimension_curve(MRMR(), X, y, [1]).mean_scores[0] > 0.92
    assert dimension_curve(MRMR(), X, rng.permutation(y)).mean_scores.max() < 0.55


def test_too_few_rows_in_a_class_are_named(rng):
    X = rng.normal(size=(60, 4))
    with pytest.raises(ValueError, match="Each class has one row"):
        StabilitySelector().fit(X[:12], np.arange(12) // 2)
    with pytest.raises(ValueError, match="nested=False"):
        dimension_curve(ReliefF(), X, np.arange(60) < 2)
    assert dimension_curve(ReliefF(), X, np.arange(60) < 2, nested=False).best_size >= 1


@pytest.mark.parametrize("key", [np.round, np.sign, lambda y: np.where(y == y[0], np.inf, y)])
def test_rows_roughly_sorted_by_a_quantity_keep_its_columns(key, rng):
    X = rng.normal(size=(1000, 15))
    y = X[:, 0] + X[:, 1] + 3 * rng.normal(size=1000)
    order = np.argsort(key(y), kind="stable")
    assert LassoSelector().fit(X[order], y[order]).support_[:2].all()


def test_a_drifting_series_keeps_unbroken_folds(rng):
    for y in [
        *rng.normal(size=(30, 200)).cumsum(axis=1),
        np.arange(200) / 3 + rng.normal(size=200),
    ]:
        np.testing.assert_array_equal(
            [test for _, test in make_folds(5, Target(y))], [test for _, test in KFold().split(y)]
        )


def test_copies_among_sorted_rows_share_a_fold(rng):
    X, y = rng.normal(size=(200, 30)).repeat(3, axis=0), np.sort(rng.normal(size=200)).repeat(3)
    assert dimension_curve(PCA(), X, y, [10], nested=False).mean_scores[0] < 0


@pytest.mark.parametrize(
    "spoil", [np.exp, lambda y: np.append(100, y[1:]), lambda y: (y > 2) * np.exp(y)]
)
def test_a_heavy_tailed_quantity_keeps_its_columns(spoil, rng):
    X = rng.normal(size=(3000, 15))
    y = spoil(X[:, :3].sum(axis=1) + 0.5 * rng.normal(size=3000))
    assert LassoSelector().fit(X, y).get_support(indices=True).tolist() == [0, 1, 2]


def test_a_column_that_names_the_groups_tells_nothing_across_them(rng):
    patients = np.arange(1000) // 10
    y = rng.integers(0, 2, 100)[patients]
    X = pd.DataFrame({"patient": [f"p{i}" for i in patients], "a": rng.normal(size=1000)})
    for how in ({"groups": patients}, {"cv": TimeSeriesSplit(4)}):
        assert dimension_curve(MRMR(), X, y, nested=False, **how).mean_scores.max() < 0.6
    X["real"] = y + 0.7 * rng.normal(size=1000)
    assert LassoSelector().fit(X, y, patients).get_feature_names_out().tolist() == ["real"]
    assert LasVegasWrapper(random_state=0).fit(X, y, patients).score_ < 0.8


def test_a_rare_value_of_sorted_rows_reaches_every_fold():
    y = np.repeat([0.0, 1.5], [960, 40])
    assert [np.count_nonzero(y[test]) for _, test in make_folds(5, Target(y))] == [8] * 5


def test_one_small_test_set_leaves_a_column_of_many_levels_its_worth(rng):
    codes = rng.integers(0, 100, 1000)
    X = pd.DataFrame({"postcode": pd.Categorical(codes), "a": rng.normal(size=1000)})
    y, split = codes % 2 ^ (rng.random(1000) < 0.03), [(np.arange(950), np.arange(950, 1000))]
    assert dimension_curve(MRMR(), X, y, [2], cv=split, nested=False).mean_scores[0] > 0.85
