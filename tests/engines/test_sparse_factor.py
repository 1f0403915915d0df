import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import splu
from sklearn.neighbors import kneighbors_graph

from fastfs._core.threads import Workers
from fastfs._engines.sparse_factor import SparseFactor


def laplacian_of(links):
    return sparse.csr_array(laplacian(sparse.csr_array(links + links.T)))


def factor_of(M, shift=1.0, n_jobs=None):
    factor = SparseFactor(M, np.random.default_rng(0).permutation(M.shape[0]), Workers(n_jobs))
    factor.factorise(7.0)  # an earlier shift must leave nothing behind
    factor.shift = factor.factorise(shift)
    return factor


def assert_solves(M, rng, n_sides=3):
    sides = rng.normal(size=(M.shape[0], n_sides))
    x = factor_of(M).solve(sides)
    assert_allclose(M @ x + x, sides, atol=1e-10)


@given(st.integers(1, 150), st.floats(0, 12), st.integers(1, 9), st.integers(1, 3), st.integers(0))
def test_any_pattern_is_solved(n, degree, n_sides, n_twins, seed):
    rng = np.random.default_rng(seed)
    links = sparse.random_array((n, n), density=min(degree / n, 1), rng=rng)
    assert_solves(laplacian_of(sparse.kron(links, np.ones((n_twins, n_twins)))), rng, n_sides)


@pytest.mark.parametrize("dimensions", [1, 2, 3, 20])
def test_neighbour_graphs_are_solved(dimensions, rng):
    M = laplacian_of(kneighbors_graph(rng.random((2500, dimensions)), 6))
    assert_solves(M, rng)
    assert_solves(M @ M / 100, rng)


def test_a_star_stays_sparse(rng):
    M = laplacian_of(sparse.coo_array((np.ones(2999), ([0] * 2999, range(1, 3000))), (3000, 3000)))
    assert_solves(M, rng)
    assert len(factor_of(M).panels.cells) < 30 * 3000  # a panel is some 20 columns wide


def test_the_factor_is_about_as_thin_as_that_of_scipy(rng):
    M = laplacian_of(kneighbors_graph(rng.random((5000, 2)), 10)) + sparse.eye_array(5000)
    peer = splu(M.tocsc(), "MMD_AT_PLUS_A", 0, relax=1, options={"SymmetricMode": True})
    assert len(factor_of(M).panels.cells) < 2 * peer.L.nnz  # panels hold zeros too


def test_only_the_lower_triangle_is_read(rng):
    M, sides = laplacian_of(kneighbors_graph(rng.random((300, 2)), 5)), rng.normal(size=(300, 2))
    assert_allclose(factor_of(sparse.tril(M, format="csr")).solve(sides), factor_of(M).solve(sides))


def test_threads_change_no_bit(rng):
    M, sides = laplacian_of(kneighbors_graph(rng.random((9000, 2)), 10)), rng.random((9000, 7))
    assert_array_equal(factor_of(M, n_jobs=1).solve(sides), factor_of(M, n_jobs=3).solve(sides))


def test_a_shift_that_rounding_outweighs_is_raised(rng):
    exact = laplacian_of(kneighbors_graph(rng.random((500, 2)), 8))
    M, sides = exact - 1e-9 * sparse.eye_array(500), rng.normal(size=(500, 1))
    factor = factor_of(M, 1e-12)
    assert factor.shift == pytest.approx(1e-8)
    x = factor.solve(sides)
    assert_allclose(M @ x + factor.shift * x, sides, atol=1e-5)
    with pytest.raises(ValueError, match="rounding"):
        factor_of(-exact, 1e-12)
