import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastfs._core.threads import Workers
from fastfs._engines.dense_eigen import dense_eigenpairs
from fastfs._engines.eigen import top_eigenpairs
from fastfs._engines.lanczos import Plan, lanczos
from fastfs._engines.symmetric import centred_spectrum
from fastfs._engines.tiled import Tiled, one_tile

SPECTRA = {
    "flat": lambda n: np.linspace(2, 1, n),
    "repeated": lambda n: np.r_[[5] * 4, np.linspace(1, 0, n - 4)],
    "low rank": lambda n: np.r_[3, 2, np.zeros(n - 2)],
    "zero": np.zeros,
    "identity": np.ones,
    "mostly negative": lambda n: np.r_[np.arange(6, 0, -1), -np.linspace(1, 50, n - 6)],
    "steep": lambda n: 0.1 ** np.arange(n),
}


@pytest.mark.parametrize("n", [30, 120, 260, 500, 640, 750, 900])
@pytest.mark.parametrize("name", SPECTRA)
def test_top_eigenpairs(name, n, rng):
    spectrum, Q = SPECTRA[name](n), np.linalg.qr(rng.normal(size=(n, n)))[0]
    A = Q * spectrum @ Q.T
    values, vectors = top_eigenpairs(A, 5)
    assert_allclose(values, spectrum[:5], atol=1e-10)
    assert_allclose(A @ vectors, vectors * values, atol=1e-8)
    assert_allclose(vectors.T @ vectors, np.eye(5), atol=1e-10)
    assert (vectors[abs(vectors).argmax(axis=0), range(5)] > 0).all()


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
@given(n=st.integers(17, 120), k=st.integers(1, 6), kind=st.integers(0, 4), seed=st.integers(0, 99))
def test_few_dense_pairs_among_ties_and_in_any_unit(unit, n, k, kind, seed):
    rng = np.random.default_rng(seed)
    spectrum = [
        rng.integers(-1, 2, n) * 1.0,
        np.ones(n),
        np.zeros(n),
        10.0 ** rng.uniform(-16, 0, n),
        1 + 1e-14 * rng.normal(size=n),
    ][kind]
    turn = np.linalg.qr(rng.normal(size=(n, n)))[0] if seed % 4 else np.eye(n)
    A = turn * spectrum @ turn.T
    values, vectors = top_eigenpairs(unit * A, k)
    assert_allclose(values / unit, np.sort(spectrum)[::-1][:k], atol=1e-13)
    assert_allclose(vectors.T @ vectors, np.eye(k), atol=1e-12)
    assert_allclose(A @ vectors, vectors * (values / unit), atol=1e-12)


@pytest.mark.parametrize("n", [330, 600, 800])
@pytest.mark.parametrize("copies", [2, 4, 5, 7])
@pytest.mark.parametrize("spread", [0, 1e-12, 1e-9, 1e-6])
def test_more_copies_of_an_eigenvalue_than_a_narrow_block_can_find(n, copies, spread, rng):
    spectrum = np.r_[9, 5 + spread * np.arange(copies)[::-1], 3 * 0.7 ** np.arange(n - copies - 2)]
    Q = np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, n - 1))]))[0][:, 1:]
    A = Q * spectrum @ Q.T
    assert_allclose(top_eigenpairs(A, 8)[0], spectrum[:8], rtol=1e-9)
    found = centred_spectrum(lambda i, j: A[i, j], n, 8, Workers(), True)
    assert_allclose(found.values, spectrum[:8], rtol=1e-8)


@pytest.mark.parametrize("n", [300, 800])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_products_in_any_unit(n, unit, rng):
    A = np.cov(rng.normal(size=(n, 40)))
    assert_allclose(top_eigenpairs(unit * A, 3)[0] / unit, np.linalg.eigvalsh(A)[:-4:-1])


@given(n=st.integers(60, 200), k=st.integers(1, 9), link=st.sampled_from([1, 1e-3, 1e-9]))
def test_bands_whose_eigenvalues_come_in_close_pairs(n, k, link):
    A = np.diag(abs(np.arange(n) - (n - 1) / 2)) + link * (np.eye(n, k=1) + np.eye(n, k=-1))
    values, vectors = top_eigenpairs(A, k)  # Wilkinson's matrix
    assert_allclose(values, np.linalg.eigvalsh(A)[::-1][:k], rtol=1e-14)
    assert_allclose(vectors.T @ vectors, np.eye(k), atol=1e-12)
    assert_allclose(A @ vectors, vectors * values, atol=1e-11)


@pytest.mark.parametrize("k", [1, 17, 60, 130])
@pytest.mark.parametrize("name", SPECTRA)
def test_the_count_may_follow_from_the_eigenvalues(name, k, rng):
    spectrum, Q = SPECTRA[name](130), np.linalg.qr(rng.normal(size=(130, 130)))[0]
    A, seen = Q * spectrum @ Q.T, []
    for count in k, lambda values: seen.append(values) or k:
        values, vectors = dense_eigenpairs(A, count)
        assert_allclose(values, spectrum[:k], atol=1e-12)
        assert_allclose(A @ vectors, vectors * values, atol=1e-11)
        assert_allclose(vectors.T @ vectors, np.eye(k), atol=1e-11)
    assert_allclose(seen, [spectrum], atol=1e-12)


@pytest.mark.parametrize(("n", "k"), [(700, 37), (1000, 80), (1403, 55)])
@pytest.mark.parametrize("kind", ["noise", "spikes", "power", "deep tie"])
def test_many_pairs_by_a_narrow_block(n, k, kind, rng):
    noise = np.linalg.eigvalsh(np.cov(rng.normal(size=(n, n + 50))))[::-1]
    spectrum = {
        "noise": noise,
        "spikes": noise + np.r_[1e4 * 0.5 ** np.arange(12), np.zeros(n - 12)],
        "power": np.arange(1.0, n + 1) ** -1.5,
        "deep tie": np.r_[noise[: k - 12], [noise[k - 12]] * 11, noise[k - 1 :]],
    }[kind]
    Q = np.linalg.qr(rng.normal(size=(n, n)))[0]
    A = Q * spectrum @ Q.T
    values, vectors = top_eigenpairs((A + A.T) / 2, k)
    assert_allclose(values, spectrum[:k], rtol=1e-11)
    assert (np.linalg.norm(A @ vectors - vectors * values, axis=0) < 1e-9 * values).all()
    assert_allclose(vectors.T @ vectors, np.eye(k), atol=1e-11)


@pytest.mark.parametrize("width", [1, 4, 8])
def test_the_basis_stays_orthogonal_through_restarts(width):
    spectrum = np.r_[30, 20, np.linspace(2, 1, 2998)]
    found = lanczos(lambda V: spectrum[:, None] * V, 3000, 9, 1e-10, Plan(width, 96, 300))
    assert found.converged
    assert_allclose(found.values, spectrum[:9], rtol=1e-12)
    assert_allclose(found.vectors.T @ found.vectors, np.eye(9), atol=1e-10)


@given(n=st.integers(1, 60), k=st.integers(1, 19), base=st.sampled_from([0, 240, 500]))
def test_tiles_of_any_size_times_any_block(n, k, base):
    rng, n = np.random.default_rng(n), n + base
    A, V = rng.normal(size=(n, n)), rng.normal(size=(n, k))
    A += A.T
    matrix = Tiled(lambda i, j: A[i, j], n, True, Workers())
    for _ in range(2):  # as the tiles are made, and from their store
        assert_allclose(matrix.times(V), A @ V, atol=1e-11)
    assert_allclose(one_tile(A)(V[:, :4]), A @ V[:, :4], atol=1e-11)


@pytest.mark.parametrize("copies", [1, 3, 4, 9])
@pytest.mark.parametrize("rest", [0, 1, -1])
def test_more_pairs_than_there_are_distinct_values(copies, rest, rng):
    spectrum = np.r_[9, 7, [5] * copies, 3, [rest] * (697 - copies)]
    Q = np.linalg.qr(rng.normal(size=(700, 700)))[0]
    values, vectors = top_eigenpairs(A := Q * spectrum @ Q.T, 30)
    assert_allclose(values, spectrum[:30], atol=1e-11)
    assert_allclose(A @ vectors, vectors * values, atol=1e-9)
    assert_allclose(vectors.T @ vectors, np.eye(30), atol=1e-11)
