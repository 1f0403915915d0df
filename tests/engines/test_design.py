"""Nominal columns as indicators."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

from fastfs import LassoSelector
from fastfs._core.table import read_table
from fastfs._core.target import Target
from fastfs._engines.design import with_indicators


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_indicators_follow_their_definition(form, dtype, rng):
    n = 300
    late = np.append(rng.integers(2, size=n - 1), 2)  # looks like a flag until the last row
    levels = [(-5, 9), (0, 2), (0, 4), (3, 5), (0, 1), (6, 7), (0, 3)]
    X = np.column_stack([*(rng.integers(*ends, n) for ends in levels), late]).astype(dtype)
    nominal = [1, 2, 3, 4, 5, 7]
    table, target = read_table(form(X), nominal), Target(np.arange(n) % 2, np.arange(2))
    for every_level in (False, True):
        values, columns = with_indicators(table, target, every_level)
        values = values.toarray() if sparse.issparse(values) else values
        for j, column in enumerate(X.T):
            expected = column[:, None]
            if j in nominal:
                expected = (expected == np.unique(column))[:, 1 - every_level :]
            np.testing.assert_array_equal(pdist(values[:, columns[j]]), pdist(expected))


def test_flags_are_not_copied_and_stay_sparse():
    X = sparse.random_array((200, 50), density=0.05, rng=0, format="csr").astype(bool)
    table, target = read_table(X), Target(np.zeros(200))
    assert with_indicators(table, target, every_level=False)[0] is table.values
    assert with_indicators(table, target, every_level=True)[0].nnz == 2 * X.nnz


def test_the_first_of_two_copies_is_kept_whatever_their_kinds(rng):
    flag = rng.random(200) < 0.5
    frame = pd.DataFrame({"text": np.where(flag, "yes", "no"), "number": 3.0 * flag})
    frame["noise"] = rng.normal(size=200)
    for given in (frame, frame[["number", "text", "noise"]]):
        selector = LassoSelector(1).fit(given, flag + 0.1 * rng.normal(size=200))
        assert selector.get_support().tolist() == [True, False, False]
