"""Moments from a sparse table's stored cells, beside those of its dense copy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastfs import PCA
from fastfs._core.threads import Workers
from fastfs._engines import sparse_moments
from fastfs._engines.moments import moments
from fastfs._engines.sparse_moments import sparse_products
from tests.engines.test_products import SEEDS, near


@pytest.mark.parametrize("kind", ["pooled", "per_class"])
@pytest.mark.parametrize("dtype", [np.float64, np.uint8])
@given(near(600, 20_000), near(16, 60), st.booleans(), st.booleans(), SEEDS)
def test_products_of_stored_cells(kind, dtype, n, p, weighted, with_y, seed):
    rng = np.random.default_rng(seed)
    X = (rng.integers(1, 256, (n, p)) * (rng.random((n, p)) < 0.08)).astype(dtype)
    X[:, 3] = 0
    codes, weights = 2 * rng.integers(0, 2, n), rng.random(n) if weighted else None
    y = rng.normal(size=n * with_y)
    found = sparse_products(sparse.csr_array(X), kind, codes, 3, weights, y, Workers(2))
    expected = moments(X, kind, Workers(), codes, weights, 3, y if with_y else None)
    assert_allclose(found[0], expected.weights)
    assert_allclose(found[1], expected.means, atol=1e-11)
    assert_allclose(found[2], expected.squares, atol=1e-12 * expected.squares.max())
    assert_array_equal(found[2], found[2].mT)


@pytest.mark.parametrize("kind", ["pooled", "per_class"])
@pytest.mark.parametrize("with_y", [False, True])
def test_products_by_strips_of_a_large_matrix(kind, with_y, rng, monkeypatch):
    monkeypatch.setattr(sparse_moments, "_CHUNK_CELLS", 20_000)
    X = rng.normal(size=(1301, 613)) * (rng.random((1301, 613)) < 0.07)
    codes, weights, y = np.arange(1301) % 3, rng.random(1301), rng.normal(size=1301 * with_y)
    shared, alone = (
        sparse_products(sparse.csr_array(X), kind, codes, 3, weights, y, Workers(n)) for n in (2, 1)
    )
    expected = moments(X, kind, Workers(), codes, weights, 3, y if with_y else None)
    assert_allclose(shared[1], expected.means, atol=1e-13)
    assert_allclose(shared[2], expected.squares, atol=1e-11)
    assert_array_equal(shared[2], alone[2])


@pytest.mark.parametrize("n_classes", [1, 32, 33, 200])
def test_pooled_products_of_any_count_of_classes(n_classes, rng):
    X = rng.normal(size=(2000, 161)) * (rng.random((2000, 161)) < 0.05)
    codes, no_y = np.arange(2000) % n_classes, np.empty(0)
    found = sparse_products(sparse.csr_array(X), "pooled", codes, n_classes, None, no_y, Workers())
    assert_allclose(found[2], moments(X, "pooled", Workers(), codes).squares, atol=1e-11)
    assert_array_equal(found[2], found[2].T)


def test_a_full_column_far_from_zero_keeps_its_digits(rng):
    X = rng.random((3000, 80)) * (rng.random((3000, 80)) < 0.02)
    X[:, 5], X[:, 9] = 1e9 + rng.normal(size=3000), 0.1
    found = moments(sparse.csr_array(X), "pooled", Workers()).squares
    assert_allclose(found, 2999 * np.cov((X - X[0]).T), atol=1e-8)
    assert not found[9].any()


@pytest.mark.parametrize("kind", ["pooled", "per_class"])
def test_full_columns_need_no_dense_blocks(kind, rng):
    X, codes = rng.random((3000, 80)) * (rng.random((3000, 80)) < 0.02), np.arange(3000) % 3
    X[:, 5], X[:, 9], X[:, 20] = rng.integers(1990, 2020, 3000), 1, 1e6 * codes + rng.random(3000)
    X[7, 5], y = 0, rng.normal(size=3000)
    found = sparse_products(sparse.csr_array(X), kind, codes, 3, None, y, Workers(2))
    expected = moments(X, kind, Workers(), codes, extra=y)
    assert_allclose(found[1], expected.means, atol=1e-11)
    assert_allclose(found[2], expected.squares, rtol=1e-9, atol=1e-8)


@pytest.mark.parametrize(
    ("cell", "cause"), [(np.nan, "missing"), (np.inf, "inf"), (1e200, "large")]
)
def test_a_bad_stored_cell_is_named(cell, cause):
    X = sparse.random_array((3000, 80), density=0.02, format="csr", rng=0)
    X.data[77] = cell
    with pytest.raises(ValueError, match=cause):
        PCA().fit(X)
