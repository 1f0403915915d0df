"""Each product kernel beside NumPy, at sizes on both sides of its tiles' edges."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from fastfs._core.threads import Workers
from fastfs._engines import centred
from fastfs._engines.centred import Centred
from fastfs._engines.compressed_rows import CompressedRows, in_format
from fastfs._engines.points import squared_distances
from fastfs._engines.products import Products
from fastfs._engines.row_products import row_products
from fastfs._engines.symmetric import centred_spectrum
from fastfs._engines.working_set import gather

SEEDS = st.integers(0, 999)
LAYOUTS = [np.ascontiguousarray, np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2]]


def near(*edges):
    return st.sampled_from([size for edge in edges for size in (edge - 1, edge, edge + 1)])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@given(near(2, 8, 128, 256), near(2, 4, 8, 16, 24, 48, 96), st.sampled_from(LAYOUTS), SEEDS)
def test_cross_products(dtype, n, p, layout, seed):
    rng = np.random.default_rng(seed)
    B, shifts = layout(rng.normal(size=(n, p))), rng.normal(size=n)
    found = Products(p, dtype).add(B, Workers(), shifts).add(B, Workers()).matrix(Workers())
    shifted = B - shifts[:, None]
    assert_allclose(found, shifted.T @ shifted + B.T @ B, atol=50 * n * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float64, np.int16])
@given(near(8, 64, 128, 256), near(2, 4, 8, 12, 32), st.sampled_from(LAYOUTS), SEEDS)
def test_projection(dtype, p, k, layout, seed):
    rng = np.random.default_rng(seed)
    X = layout(rng.normal(500, 50, (70_000 // p + seed % 64, p)).astype(dtype))
    centre, V = X.mean(axis=0), rng.normal(size=(p, k))
    assert_allclose(Centred(X, centre[None], Workers()).times(V), (X - centre) @ V, atol=1e-9)


@given(near(2, 40), near(2, 30), near(2, 4, 8, 16, 24), st.sampled_from([0, 0.1, 1]), SEEDS)
def test_sparse_products(n, p, k, density, seed):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n, p), density=density, format="csr", random_state=rng)
    plain, V, U = X.toarray(), rng.normal(size=(p, k)), rng.normal(size=(n, k))
    centre = rng.normal(size=p)
    Z = Centred(X, centre[None], Workers())
    assert_allclose(Z.times(V), (plain - centre) @ V, atol=1e-12)
    assert_allclose(Z.transposed_times(U), (plain - centre).T @ U, atol=1e-12)
    assert_allclose(CompressedRows(X).times(V[:, 0], Workers()), plain @ V[:, 0], atol=1e-12)
    assert_allclose(squared_distances(X, X[:1])[:, 0], ((plain - plain[0]) ** 2).sum(1), atol=1e-12)


@given(near(2, 256, 512, 6080), st.sampled_from([0.3, 1.5, 2, 4.5, 9, 15]), st.booleans(), SEEDS)
def test_short_sparse_rows_among_long_ones(n, mean_length, scaled, seed):
    rng = np.random.default_rng(seed)
    lengths = rng.geometric(1 / (1 + mean_length), (n, 1)) - 1
    plain = rng.normal(size=(n, 40)) * (rng.permuted(np.arange(40) < lengths, axis=1))
    v, by_row = rng.normal(size=40), rng.normal(size=n * scaled)
    found = CompressedRows(sparse.csr_array(plain)).times(v, Workers(), 3.0, by_row)
    assert_allclose(found, plain @ v - 3 * (by_row if scaled else 1), atol=1e-12)
    V = rng.normal(size=(40, 2 + seed % 9))
    found = CompressedRows(sparse.csr_array(plain)).times(V, Workers(), V[0], by_row)
    assert_allclose(found, plain @ V - np.outer(by_row if scaled else 1, V[0]), atol=1e-12)


@pytest.mark.parametrize("cached", [0, 10**6])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_thin_and_full_sparse_columns_together(form, cached, rng, monkeypatch):
    monkeypatch.setattr(centred, "_TASK_CELLS", cached)
    X = rng.normal(size=(131, 77)) * (rng.random((131, 77)) < np.linspace(0, 0.2, 77))
    X[:, 5] += 1e6
    plain, u, v = X - X.mean(axis=0), rng.normal(size=131), rng.normal(size=77)
    Z = Centred(form(X), X.mean(axis=0)[None], Workers())
    assert_allclose(row_products(Z), plain @ plain.T, atol=1e-12)
    assert_allclose(Z.normal_times(v, u, 2), u * (plain @ v + 2) @ plain, atol=1e-6)
    thin = Centred(form(X[:, 6:9]), X.mean(axis=0)[None, 6:9], Workers())
    assert_allclose(row_products(thin), plain[:, 6:9] @ plain[:, 6:9].T, atol=1e-12)


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize(("n", "k"), [(511, 1), (767, 1), (768, 7), (769, 3), (770, 15), (771, 2)])
def test_tiled_symmetric_matrix(n, k, keep, rng):
    X = rng.normal(1, np.linspace(1, 3, 20), (n, 20))
    A = X @ X.T
    found = centred_spectrum(lambda i, j: A[i, j], n, k, Workers(), keep)
    assert_allclose(found.values, np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:k] ** 2)
    assert_allclose(found.means, A.mean(axis=0), atol=1e-12)


@pytest.mark.parametrize("n_jobs", [2, 7])
@pytest.mark.parametrize("dtypes", [(np.float64, np.int32), (np.int8, np.int64)])
@pytest.mark.parametrize(("given", "wanted"), [("csr", "csc"), ("csc", "csr")])
def test_threads_convert_formats_as_scipy_does(given, wanted, dtypes, n_jobs, rng):
    X = sparse.csr_array(rng.integers(0, 3, (1201, 701)).astype(dtypes[0])).asformat(given)
    X.indices, X.indptr = X.indices.astype(dtypes[1]), X.indptr.astype(dtypes[1])
    found, expected = in_format(X, wanted, Workers(n_jobs)), X.asformat(wanted)
    assert (found.format, found.shape, found.dtype) == (wanted, X.shape, X.dtype)
    for part in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))


def test_many_sparse_columns_are_combined_in_halves(rng):
    X, W = rng.normal(size=(3001, 907)), rng.normal(size=(2, 907))
    X[rng.random(X.shape) < 0.8] = 0
    columns, _ = gather(Centred(sparse.csc_array(X), X[:1], Workers()), np.arange(907))
    assert_allclose(columns.combine(W), W @ X.T, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
@given(
    n=st.integers(31, 34), p=st.integers(2200, 2216), k=st.integers(1, 17), classes=st.booleans()
)
def test_thin_products_with_long_centred_rows(dtype, n, p, k, classes):
    rng = np.random.default_rng(p)
    X, U = rng.integers(-99, 99, (n, p)).astype(dtype), rng.normal(size=(n, k))
    centres, scale, codes = rng.normal(size=(3, p)), rng.random(p), rng.integers(0, 3, n) * classes
    Z = (
        Centred(X, centres, Workers(), codes, scale)
        if classes
        else Centred(X, centres[:1], Workers())
    )
    expected = ((X - centres[codes]) * scale**classes).T @ U
    np.testing.assert_allclose(Z.transposed_times(U), expected, atol=1e-10)
