"""Results that are written row by row, beside NumPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectorMixin

from fastfs import ReliefF
from fastfs._core.table import read_table
from fastfs._core.threads import Workers
from fastfs._engines.filling import affine_rows, rescaled_columns, spread_columns
from fastfs._engines.projection import project
from tests.engines.test_products import LAYOUTS, SEEDS, near

each_float = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@each_float
@given(near(2, 8, 3000), near(2, 16, 200), near(2, 12), SEEDS)
def test_affine_rows(dtype, n, p, k, seed):
    rng = np.random.default_rng(seed)
    Z, rows, mean = rng.normal(size=(k, n)).T.astype(dtype), rng.normal(size=(k, p)), rng.random(p)
    found = affine_rows(Z, rows, mean, Workers())
    assert found.dtype == dtype
    assert_allclose(found, Z @ rows + mean, atol=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("layout", [*LAYOUTS, sparse.csc_array])
@given(near(2, 3000), near(2, 8, 200), st.booleans(), SEEDS)
def test_rescaled_columns(layout, n, p, every, seed):
    rng = np.random.default_rng(seed)
    X, columns = rng.normal(size=(n, p)), np.arange(p) if every else rng.integers(0, p, p + 3)
    less, times, plus = rng.normal(size=(3, len(columns)))
    found = rescaled_columns(read_table(layout(X)), columns, less, times, plus, Workers())
    assert_allclose(found, (X[:, columns] - less) * times + plus, atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize("layout", [*LAYOUTS, sparse.csr_array, sparse.csc_array])
@given(near(2, 8, 128), near(2, 4, 8, 32), st.sampled_from([1, 100, 40_000]), SEEDS)
def test_short_rows_are_projected(dtype, layout, p, k, n_cells, seed):
    rng = np.random.default_rng(seed)
    shape = n_cells // p + 1 + seed % 9, p
    X = (rng.normal(0, 9, shape) * (rng.random(shape) < 1.5 / p)).astype(dtype)
    mean, V, plus = rng.normal(size=p), rng.normal(size=(p, k)), rng.normal(size=k)
    table = read_table(layout(X))
    for mild in True, False:
        found = project(table, mean, V, Workers(), mild, plus)
        assert found.dtype == table.float_dtype and found.flags.c_contiguous
        assert_allclose(found, (X - mean) @ V + plus, atol=500 * np.finfo(found.dtype).eps)
    if dtype != np.int16:
        X[seed % len(X), p // 2] = np.nan
        with pytest.raises(ValueError, match=f"missing values .* column {p // 2}"):
            project(read_table(layout(X)), mean, V, Workers(), True, plus)


@pytest.mark.parametrize("dtype", [float, np.float32, np.int16, bool, object])
def test_spread_columns(dtype, rng):
    X, expected = (9 * rng.random((3, 9001))).T.astype(dtype), np.zeros((9001, 77), dtype)
    expected[:, [0, 40, 76]] = X
    found = spread_columns(X, np.array([0, 40, 76]), 77, Workers())
    assert found.dtype == expected.dtype
    assert_array_equal(found, expected)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array, sparse.csc_matrix])
def test_a_selector_is_inverted_as_in_scikit_learn(form, rng):
    X = rng.normal(size=(50, 9))
    selector = ReliefF(4).fit(X, X[:, 8] > 0)
    kept = form(selector.transform(X))
    found, expected = (
        selector.inverse_transform(kept),
        SelectorMixin.inverse_transform(selector, kept),
    )
    assert sparse.issparse(found) == sparse.issparse(expected)
    assert abs(found - expected).max() == 0
    with pytest.raises(ValueError, match="9 columns, but 4"):
        selector.inverse_transform(form(X))


@pytest.mark.filterwarnings("ignore:No column")
def test_an_empty_selection_is_inverted_to_zeros(rng):
    X = rng.normal(size=(50, 9))
    selector = ReliefF(threshold=2).fit(X, X[:, 8] > 0)
    assert_array_equal(selector.inverse_transform(selector.transform(X)), np.zeros((50, 9)))


def test_columns_of_unlike_numeric_dtypes_come_back_as_numbers(rng):
    selector = ReliefF(2).fit(rng.normal(size=(9, 3)), np.arange(9) % 2)
    kept = pd.DataFrame({"a": [1, 2], "b": [True, False]})
    assert selector.inverse_transform(kept).dtype == np.int64
