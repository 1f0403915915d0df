"""Cross-validation on sorted rows, rare classes and columns of many levels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from fastfs import MRMR, LassoSelector, ReliefF, StabilitySelector, SubsetSelector, dimension_curve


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
