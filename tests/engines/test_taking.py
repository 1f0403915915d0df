"""A selector's columns, taken in the same pass as the check for gaps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from fastfs._core.threads import Workers
from fastfs._engines.taking import take_selected
from tests.engines.test_products import SEEDS, near

FORMS = np.array, np.asfortranarray, sparse.csr_array, sparse.csr_matrix, sparse.csc_array


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=12)
@given(near(2, 40, 2048), st.sampled_from([100, 90_000, 1_300_000]), st.floats(0, 1), SEEDS)
def test_columns_are_taken_and_gaps_elsewhere_refused(dtype, form, p, n_cells, share, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((n_cells // p + 1, p), dtype)
    X[X < 0.5] = 0
    X[-1, :2] = np.finfo(dtype).max  # their sum overflows, which is no gap
    columns = np.flatnonzero(rng.random(p) < share)
    found = take_selected(given_X := form(X), columns, False, Workers(2))
    assert type(found) is type(given_X) and found.dtype == dtype
    assert_array_equal(found.toarray() if sparse.issparse(found) else found, X[:, columns])
    X[-1, :2], X[seed % len(X), seed % p] = 0, np.nan
    with pytest.raises(ValueError, match=f"missing values .* column {seed % p}"):
        take_selected(form(X), columns, False, Workers(2))


@pytest.mark.parametrize("dtype", [np.float64, np.uint8, np.int64, bool])
def test_sparse_columns_keep_their_dtype_and_any_allowed_gaps(dtype, rng):
    X = (rng.integers(0, 3, (9000, 30)) * 100).astype(dtype)
    X[5, 7] = np.nan if dtype == np.float64 else 1
    found = take_selected(sparse.csr_array(X), np.array([0, 7, 29]), True, Workers(2))
    assert_array_equal(found.toarray(), X[:, [0, 7, 29]], strict=True)
