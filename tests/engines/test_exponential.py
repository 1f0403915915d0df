"""The vector exponential beside NumPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastfs._kernels.exponential import exponentiate, odds_from_logs


@pytest.mark.parametrize(("amount", "expected"), [(0.0, np.exp), (1.0, np.expm1)])
@given(st.integers(1, 70), st.integers(0, 999))
def test_it_is_exact_to_rounding(amount, expected, size, seed):
    x = -np.exp(np.random.default_rng(seed).uniform(-40, np.log(200), (1, size)))
    exponentiate(found := x.copy(), amount)
    assert_allclose(found, expected(x), rtol=7e-16)


def test_it_keeps_nan_and_stops_short_of_underflow():
    exponentiate(row := np.array([[np.nan, 0, -1e300, -np.inf]]), 0.0)
    assert_allclose(row[0], np.exp([np.nan, 0, -200, -200]), rtol=7e-16)


@given(st.integers(1, 4), st.integers(1, 70), st.integers(0, 999))
def test_odds(n, width, seed):
    logs = np.random.default_rng(seed).normal(-1000, 20, (n, width))
    odds, (tops, sums) = logs.copy(), np.empty((2, n))
    odds_from_logs(odds, tops, sums)
    assert_array_equal(tops, logs.max(axis=1))
    assert_allclose(odds, np.exp(logs - tops[:, None]), rtol=7e-16)
    assert_allclose(sums, odds.sum(axis=1), rtol=1e-14)
