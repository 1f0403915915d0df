import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastfs._engines.eigen import top_eigenpairs

SPECTRA = {
    "flat": lambda n: np.linspace(2, 1, n),
    "repeated": lambda n: np.r_[[5] * 4, np.linspace(1, 0, n - 4)],
    "low rank": lambda n: np.r_[3, 2, np.zeros(n - 2)],
    "zero": np.zeros,
    "identity": np.ones,
    "mostly negative": lambda n: np.r_[np.arange(6, 0, -1), -np.linspace(1, 50, n - 6)],
    "steep": lambda n: 0.1 ** np.arange(n),
}


@pytest.mark.parametrize("n", [30, 120, 500])
@pytest.mark.parametrize("name", SPECTRA)
def test_top_eigenpairs(name, n, rng):
    spectrum, Q = SPECTRA[name](n), np.linalg.qr(rng.normal(size=(n, n)))[0]
    A = Q * spectrum @ Q.T
    values, vectors = top_eigenpairs(A, 5)
    assert_allclose(values, spectrum[:5], atol=1e-10)
    assert_allclose(A @ vectors, vectors * values, atol=1e-8)
    assert_allclose(vectors.T @ vectors, np.eye(5), atol=1e-10)
    assert (vectors[abs(vectors).argmax(axis=0), range(5)] > 0).all()
