"""Rows with few values must not become everyone's neighbours."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from fastfs import MultiSURF, Relief, ReliefF
from fastfs._engines import pair_space
from tests.reference import relief as reference


def scattered(X, rng):
    X[rng.random(X.shape) < 0.4] = np.nan


def abandoned_forms(X, rng):
    X[rng.random(len(X)) < 0.1, :-1] = np.nan


def two_sources(X, rng):
    X[::2, 5:], X[1::2, :4] = np.nan, np.nan


def rare_tests(X, rng):
    X[rng.random(len(X)) < 0.85, :-2] = np.nan


PATTERNS = [scattered, abandoned_forms, two_sources, rare_tests]


@pytest.mark.parametrize("selector", [Relief, ReliefF, MultiSURF])
@pytest.mark.parametrize("blank", PATTERNS)
def test_a_strong_column_stands_out(selector, blank, rng):
    X, y = rng.normal(size=(2000, 8)), rng.integers(0, 2, 2000)
    X[:, 0] += 2 * y
    blank(X, rng)
    scores = selector().fit(X, y).feature_importances_
    assert scores[0] > max(scores[1:].mean() + 5 * scores[1:].std(), 0)


@pytest.mark.parametrize("blank", PATTERNS)
def test_every_form_of_table_follows_the_equations(blank, rng, monkeypatch):
    monkeypatch.setattr(pair_space, "_BLOCK_CELLS", 0)
    X, y = rng.normal(size=(400, 8)), rng.integers(0, 2, 400)
    blank(X, rng)
    expected = reference.relieff(X, y, False)
    for form in (X, sparse.csr_array(X), da.from_array(X, (150, 8))):
        np.testing.assert_allclose(ReliefF().fit(form, y).feature_importances_, expected, atol=1e-6)


def test_a_few_gaps_leave_the_distance_as_it_is(rng):
    X = rng.normal(size=(200, 8))
    X[rng.random(X.shape) < 0.15] = np.nan
    np.testing.assert_array_equal(
        reference.distances_for_nearest(X, False, 20)[1], reference.diffs_and_distances(X, False)[1]
    )
    y = rng.integers(0, 2, 200)
    expected = reference.relieff(X, y, False)
    np.testing.assert_allclose(ReliefF().fit(X, y).feature_importances_, expected, atol=1e-6)


def test_nearly_empty_columns_do_not_hide_an_interaction(rng):
    X = rng.normal(size=(500, 30))
    y = (X[:, 0] > 0) ^ (X[:, 1] > 0)
    X[:, 3:][rng.random((500, 27)) < 0.9] = np.nan
    assert ReliefF(2).fit(X, y).get_support(indices=True).tolist() == [0, 1]
