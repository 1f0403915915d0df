"""The one-pass product, around the edges of its tiles, blocks and panels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastfs._core.threads import Workers
from fastfs._engines.thin_products import thin_product
from fastfs._engines.wide_products import wide_product
from tests.engines.test_products import LAYOUTS, SEEDS, near

SHAPES = st.one_of(
    st.tuples(near(2, 8, 136, 272), near(2, 32, 64, 256, 512), near(2, 8, 12, 24, 48, 64)),
    st.tuples(near(2, 8, 136), near(2, 64, 256), near(60, 120, 252, 504, 1024)),
)


@pytest.mark.parametrize("layout", LAYOUTS)
@given(SHAPES, st.booleans(), SEEDS)
def test_it_is_the_centred_product(layout, shape, centred, seed):
    (n, p, k), rng = shape, np.random.default_rng(seed)
    X, V, plus = rng.normal(size=(n, p)), rng.normal(size=(p, k)), rng.normal(size=k)
    centre = rng.normal(size=p) * centred
    found, finite = thin_product(layout(X), centre, V, plus, np.float64, Workers())
    assert finite
    assert_allclose(found, (X - centre) @ V + plus, atol=1e-12)
    X[seed % n, seed % p], V[seed % p] = (np.nan, np.inf)[seed % 2], 0
    assert not thin_product(layout(X), centre, V, plus, np.float64, Workers())[1]


@pytest.mark.parametrize("order", "CF")
def test_float32_far_from_the_origin_is_centred_before_it_is_summed(order, rng):
    X, V = rng.normal(1e5, 1, (301, 700)).astype("f4", order), rng.normal(size=(700, 7))
    centre = X.mean(axis=0, dtype=float)
    found = thin_product(X, centre, V, 0, np.float32, Workers())[0]
    assert_allclose(found, (X - centre) @ V, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("k", [1, 3, 13])
def test_no_thread_spills_into_the_rows_of_another(k, rng):
    X, V = rng.normal(size=(200_003, 9)), rng.normal(size=(9, k))
    alone, shared = (thin_product(X, None, V, 1, np.float64, Workers(n))[0] for n in (1, 4))
    assert_array_equal(alone, shared)
    assert_allclose(shared, X @ V + 1, atol=1e-13)


@pytest.mark.parametrize("shape", [(70, 9, 33), (2501, 40, 431), (431, 40, 2501)])
def test_a_wide_product_in_bands_of_rows_or_columns(shape, rng):
    n, p, k = shape
    X, V, plus = rng.normal(size=(n, p)), rng.normal(size=(p, k)), rng.normal(size=k)
    out, finite = wide_product(X, V, plus, Workers())
    assert finite
    assert_allclose(out, X @ V + plus, atol=1e-12)
    X[-1, 3] = np.nan
    assert not wide_product(X, V, plus, Workers())[1]
