"""Tables that Relief reshapes before its search give the scores of the equations."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from fastfs import MultiSURF, ReliefF, StabilitySelector
from fastfs._core.table import read_table
from fastfs._core.threads import Workers
from fastfs._engines.columns import profile_columns
from fastfs._engines.copies import first_copies
from fastfs._engines.pair_space import dense_if_quicker, range_space
from tests.reference import relief as reference


def mostly_zeros(rng, n, gaps=0.0):
    X = np.column_stack([rng.normal(size=(n, 3)), rng.integers(1, 3, (n, 2))])
    X *= rng.random(X.shape) < 0.1
    X[rng.random(X.shape) < gaps] = np.nan
    return X


@given(st.integers(0, 999), st.sampled_from([1, 10, 40]), st.sampled_from([0, 0.02]), st.booleans())
def test_repeated_rows(seed, k, gaps, sampled):
    rng = np.random.default_rng(seed)
    X, y = mostly_zeros(rng, 300 + seed % 99, gaps), rng.normal(size=300 + seed % 99)
    classes = np.digitize(y, [0, 2])
    targets = np.sort(np.random.RandomState(0).choice(len(X), 70, False)) if sampled else None
    found = ReliefF(n_neighbors=k, n_targets=70 if sampled else None, random_state=0).fit(
        X, classes
    )
    expected = reference.relieff(X, classes, found.discrete_features_, k, targets=targets)
    assert_allclose(found.feature_importances_, expected, atol=1e-7)
    expected = reference.rrelieff(X, y, found.discrete_features_)
    assert_allclose(ReliefF().fit(X, y).feature_importances_, expected, atol=1e-7)


def test_only_the_first_copies_in_each_group_are_kept(rng):
    X, groups = mostly_zeros(rng, 900), rng.integers(0, 3, 900)
    space = range_space(profile_columns(read_table(X), Workers()), Workers())
    ranks = (
        pd.DataFrame(np.column_stack([X, groups]).view(np.int64)).groupby([*range(6)]).cumcount()
    )
    assert_array_equal(first_copies(space, groups, 4), ranks < 4)


def test_only_one_block_of_sparse_cells_is_made_dense(rng):
    def stays_sparse(shape, density):
        X = sparse.random_array(shape, density=density, random_state=rng)
        return dense_if_quicker(read_table(X)).is_sparse

    assert not stays_sparse((500, 50), 0.1)
    assert stays_sparse((50_000, 50), 0.1) and stays_sparse((100, 5000), 0.001)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, pd.DataFrame])
def test_small_tables_give_one_answer_in_any_container(form, rng):
    X, y = mostly_zeros(rng, 400, 0.01), rng.integers(0, 2, 400)
    for model in ReliefF(2), MultiSURF(2), StabilitySelector(ReliefF(2), random_state=0):
        found = clone(model).fit(form(X), y).feature_importances_
        assert_allclose(found, model.fit(X, y).feature_importances_, atol=1e-12)


@pytest.mark.parametrize("n_targets", [None, 100])
def test_repeated_rows_in_chunks(n_targets, rng):
    X, y = mostly_zeros(rng, 900), rng.integers(0, 2, 900)
    model = ReliefF(n_targets=n_targets, random_state=0)
    found = clone(model).fit(da.from_array(X, chunks=(400, -1)), y).feature_importances_
    assert_allclose(found, model.fit(X, y).feature_importances_, atol=1e-7)
