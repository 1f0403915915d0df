import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastfs import PCA
from fastfs._core.threads import Workers
from fastfs._engines import axes
from fastfs._engines.axes_route import choose_route
from fastfs._engines.centred import Centred
from fastfs._engines.normal_products import NormalProducts
from fastfs.extraction import _pca


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("dtype", "sums", "tol"), [("f8", "f8", 1e-14), ("f4", "f8", 1e-14), ("f4", "f4", 2e-6)]
)
@given(n=st.integers(129, 180), p=st.integers(129, 180), more=st.sampled_from([0, 0, 640, 1500]))
def test_one_read_gives_both_products(order, dtype, sums, tol, n, p, more):
    rng = np.random.default_rng(n)
    X = np.array(rng.normal(5, 1, (n + more * (n % 2), p + more * (p % 2))), dtype, order=order)
    mean = X.mean(axis=0, dtype=float)
    Z = X - mean if order == "C" else (X - mean).T
    V = rng.normal(size=(Z.shape[1], 4))
    found, expected = (
        NormalProducts(Centred(X, mean[None], Workers()), np.dtype(sums))(V),
        Z.T @ (Z @ V),
    )
    assert_allclose(found, expected, atol=tol * abs(expected).max(), rtol=0)
    assert_array_equal(found, NormalProducts(Centred(X, mean[None], Workers(1)), np.dtype(sums))(V))


def tied(rng, n, p):
    U = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, 30))]))[0][:, 1:]
    return U * np.r_[[9] * 6, np.linspace(3, 1, 24)] @ np.linalg.qr(rng.normal(size=(p, 30)))[0].T


TABLES = {
    "noise": lambda rng, n, p: rng.normal(size=(n, p)),
    "far": lambda rng, n, p: rng.normal(size=(n, p)) / np.arange(1, p + 1) ** 0.5 + 1e4,
    "large unit": lambda rng, n, p: rng.normal(size=(n, p)) * np.r_[1e6, np.ones(p - 1)],
    "huge": lambda rng, n, p: 1e18 * rng.normal(size=(n, p)),
    "tiny": lambda rng, n, p: 1e-20 * rng.normal(size=(n, p)),
    "tied": tied,
}


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(411, 303), (303, 411)])
@pytest.mark.parametrize("name", TABLES)
def test_pca_by_reading_the_table(name, shape, dtype, order, rng, monkeypatch):
    for module in (axes, _pca):
        monkeypatch.setattr(module, "choose_route", lambda X, k: "iterative")
    X = np.array(TABLES[name](rng, *shape), dtype, order=order)
    Z = X - X.mean(axis=0, dtype=float)
    found, singular = PCA(7).fit(X), np.linalg.svd(Z, compute_uv=False)[:7]
    assert_allclose(found.singular_values_, singular, rtol=1e-8)
    assert_allclose(found.components_ @ found.components_.T, np.eye(7), atol=1e-6)
    assert_allclose(np.linalg.norm(Z @ found.components_.T, axis=0), singular, rtol=1e-7)


@pytest.mark.parametrize("shape", [(2000, 900), (900, 2000)])
def test_many_components_of_a_sparse_table(shape, rng):
    X = sparse.random_array(shape, density=0.004, rng=rng, format="csr")
    assert choose_route(X, 35) == "iterative"
    singular = np.linalg.svd(X.toarray() - X.mean(axis=0), compute_uv=False)
    assert_allclose(PCA(35).fit(X).singular_values_, singular[:35], rtol=1e-10)


def test_a_tall_table_is_read_again_only_if_its_spectrum_falls(rng):
    X = rng.standard_normal((5000, 1100), np.float32)
    assert choose_route(X, 3) == "columns"
    X += rng.standard_normal((5000, 4), np.float32) @ rng.standard_normal((4, 1100), np.float32)
    assert choose_route(X, 3) == "iterative"
    assert choose_route(np.ascontiguousarray(X[:, :1000]), 3) == "columns"  # for partial_fit
    X[:, ::2] = np.nan
    with pytest.raises(ValueError, match="missing values"):
        PCA(3).fit(X)
