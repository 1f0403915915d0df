"""The routes for few long rows, beside direct sums."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.manifold import trustworthiness

import fastfs
from fastfs._core.threads import Workers
from fastfs._engines.centred import Centred, has_long_rows
from fastfs._engines.neighbours import Index
from fastfs._kernels.simd import WIDTH
from tests.engines.test_products import LAYOUTS, SEEDS, near

TABLES = {
    "plain": lambda X: X,
    "offset": lambda X: X + 1e9,
    "ties": lambda X: (X > 2.5).astype(np.int8),
    "float32": np.float32,
    "far clusters": lambda X: X + 1e7 * (np.arange(len(X)) % 3)[:, None],
    "nested clusters": lambda X: (
        X + 1e8 * (np.arange(len(X)) % 3)[:, None] + 1e4 * (np.arange(len(X)) % 7 == 0)[:, None]
    ),
    "clusters about the origin": lambda X: X + 1e7 * (np.arange(len(X)) % 3 - 1)[:, None],
    "copies": lambda X: X[np.arange(len(X)) // 2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("change", TABLES.values(), ids=TABLES)
def test_neighbours_are_exact_and_ties_go_to_the_lower_row(change, layout, rng):
    X = layout(change(rng.normal(size=(121, 777))))
    index = Index(X[:60], Workers())
    assert index.long
    among = cdist(X[:60], X[:60]) + np.diag(np.full(60, np.inf))
    for (rows, lengths), D in [
        (index.among_themselves(7), among),
        (index.query(X[55:], 7), cdist(X[55:], X[:60])),
        (index.query(sparse.csr_array(X[55:]), 7), cdist(X[55:], X[:60])),
    ]:
        assert_array_equal(rows, D.argsort(axis=1, kind="stable")[:, :7])
        assert_allclose(lengths, np.sort(D, axis=1)[:, :7], rtol=1e-11)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units(unit, rng):
    X = rng.normal(size=(20, 600))
    found = fastfs.within_class_distance(X * unit, metric="euclidean") / unit
    assert found == pytest.approx(cdist(X, X).sum() / (20 * 19), rel=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.int16])
def test_many_long_rows_are_measured_class_by_class(dtype, rng):
    X, y = (100 * rng.normal(size=(260, 600))).astype(dtype), rng.integers(0, 3, 260)
    y[:2] = 3
    expected = [cdist(A, A).sum() / len(A) / (len(A) - 1) for A in (X[y == c] for c in range(4))]
    assert fastfs.within_class_distance(X, y, metric="euclidean") == pytest.approx(expected)


def test_embedding_quality_equals_scikit_learn(rng):
    X = rng.normal(size=(70, 600))
    found = fastfs.embedding_quality(X + 1e6, X[:, :40])
    assert found.trustworthiness == pytest.approx(trustworthiness(X, X[:, :40]))
    assert found.continuity == pytest.approx(trustworthiness(X[:, :40], X))


@pytest.mark.parametrize("p", [60, 600])
@pytest.mark.parametrize("row", [0, 7])
def test_embedding_quality_with_one_wild_cell(p, row, rng):
    X = rng.normal(size=(200, 3)) @ rng.normal(size=(3, p)) + 0.3 * rng.normal(size=(200, p))
    X[row, 3], Z = 999_999_999, X[:, :2]
    expected = trustworthiness(cdist(X, X), Z, metric="precomputed")
    assert fastfs.embedding_quality(X, Z).trustworthiness == pytest.approx(expected, abs=1e-4)


@pytest.mark.filterwarnings("ignore:The neighbour graph")
@pytest.mark.parametrize("name", ["Isomap", "LLE", "LaplacianEigenmaps", "MDS"])
def test_columns_of_zeros_change_no_embedding(name, rng):
    X = rng.normal(size=(90, 6)) + 9 * (np.arange(90) % 2)[:, None]
    found = [
        getattr(fastfs, name)().fit(A[:80]).transform(A) for A in (X, np.pad(X, ((0, 0), (0, 600))))
    ]
    assert_allclose(*found, atol=1e-5 * abs(found[0]).max())


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, np.uint16])
@given(near(132), near(129, 136), st.sampled_from([1, 2, 3, 4, 5, 8, 9, 64]), SEEDS)
def test_products_along_rows(dtype, n, p, k, seed):
    rng = np.random.default_rng(seed)
    X, V = (100 * rng.random((n, p))).astype(dtype), rng.normal(size=(p, k))
    centre = X.mean(axis=0, dtype=float)
    assert has_long_rows(X, k) == (k <= WIDTH + 1)  # more columns take other routes
    assert_allclose(Centred(X, centre[None], Workers()).times(V), (X - centre) @ V, atol=1e-10)


@pytest.mark.parametrize(("n", "k"), [(1, 3), (7, 5), (80, 70), (256, 65)])
def test_few_rows_on_many_directions(n, k, rng):
    X, V = rng.normal(1e6, 1, (n, 300_000 // n)), rng.normal(size=(300_000 // n, k))
    Z = Centred(X, np.full((1, X.shape[1]), 1e6), Workers(2))
    assert_allclose(Z.times(V), (X - 1e6) @ V, atol=1e-10)
    X[0, 0], X[0, -1] = np.inf, -np.inf
    assert not np.isfinite(Z.times(V)[0]).any()
