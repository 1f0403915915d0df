from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from fastfs import MRMR, PairSelector
from tests.reference import criteria as reference

METHODS = ["mid", "miq", "jmi", "cmim"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("method", METHODS)
def test_mrmr_follows_its_equations(method, form, rng):
    X = rng.integers(-1, rng.integers(1, 5, 12), (333, 12)).astype(float)
    y = (X[:, 0] + X[:, 3] * X[:, 5] + rng.integers(0, 2, 333)) % 3
    X[rng.random(X.shape) < 0.05] = np.nan
    found = MRMR(6, method=method).fit(form(X), y)
    assert np.argsort(found.ranking_)[:6].tolist() == reference.mrmr(
        np.nan_to_num(X, nan=9), y, 6, method
    )


@pytest.mark.parametrize("method", METHODS)
def test_mrmr_skips_a_copy_and_a_constant(method, rng):
    a, b = rng.normal(size=(2, 500))
    X = np.column_stack([np.ones(500), a, a, b])
    for y in (a + 0.7 * b > 0, a + 0.7 * b):
        assert MRMR(2, method=method).fit(X, y).get_support(indices=True).tolist() == [1, 3]


@pytest.mark.parametrize("seed", range(5))
def test_free_text_does_not_come_first(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(10_000, 3)), columns=list("abc"))
    frame.insert(0, "text", [f"t{level}" for level in rng.integers(0, 4000, 10_000)])
    assert MRMR(2).fit(frame, rng.integers(0, 2, 10_000)).ranking_[0] == 4


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("max_pairs", [7, 1000])
def test_pair_statistics_and_screening(n_classes, max_pairs, rng):
    X, y = rng.integers(0, rng.integers(2, 5, 35), (777, 35)), rng.integers(0, n_classes, 777)
    # Linked columns loosen the screen's bound.
    X[:, 5] = np.choose(rng.integers(0, 3, 777), [X[:, 4], y, rng.integers(0, 4, 777)])
    tests = {
        pair: reference.interaction_statistic(*X[:, pair].T, y)
        for pair in combinations(range(35), 2)
    }
    sides = [len(np.unique(column)) + 1 for column in X.T]
    k = (np.sum(len(y) / np.bincount(y)) - 1) / (n_classes - 1)
    tails = {
        (i, j): stats.chi2.sf(statistic / (1 + sides[i] * sides[j] * k / (6 * len(y))), dof)
        for (i, j), (statistic, dof) in tests.items()
    }
    best = sorted(tests, key=tails.get)[:max_pairs]
    found = PairSelector(2, max_pairs=max_pairs, discrete_features=True).fit(X, y)
    assert list(map(tuple, found.pairs_[:100].tolist())) == best[:100]
    statistics, dof = np.array([tests[pair] for pair in map(tuple, found.pairs_)]).T
    assert_allclose(found.statistics_, statistics, atol=1e-3)
    assert_allclose(found.dof_, dof)
    expected = [min(tails[pair] * len(tests), 1) for pair in map(tuple, found.pairs_)]
    assert_allclose(found.pvalues_, expected, rtol=1e-3)


@pytest.mark.parametrize(("n", "n_classes"), [(100, 2), (500, 10)])
def test_pairs_of_noise_are_seldom_significant(n, n_classes, rng):
    y = np.arange(n) % n_classes
    selector = PairSelector(2, max_pairs=2)
    least = [selector.fit(rng.normal(size=(n, 30)), y).pvalues_[0] for _ in range(1000)]
    assert np.mean(np.less(least, 0.05)) <= 0.1


@pytest.mark.parametrize(("n", "n_classes"), [(70, 7), (600, 19)])
def test_screens_lose_no_pair_in_sparse_tables(n, n_classes, rng):
    y = np.arange(n) % n_classes
    X = rng.normal(size=(n, 70)) + 2 * rng.normal(size=(n_classes, 70))[y] + rng.normal(size=(n, 1))
    few, every = (PairSelector(2, max_pairs=count).fit(X, y) for count in (20, 70 * 69 // 2))
    assert few.pairs_.tolist() == every.pairs_[:20].tolist()


def test_a_pure_interaction_among_5000_noise_genotypes(data, rng):
    X, y = data.arrays("gametes/binary")
    X = np.column_stack(
        [X, rng.binomial(2, rng.uniform(0.1, 0.5, 5000), (len(X), 5000)).astype(np.uint8)]
    )
    found = PairSelector(2).fit(X, y)
    assert found.pairs_[0].tolist() == found.get_support(indices=True).tolist() == [18, 19]
    assert found.pvalues_[0] < 1e-20 < 0.01 < found.pvalues_[1]


def test_numeric_pairs_and_overwhelming_evidence(rng):
    X = rng.normal(size=(20_000, 6))
    found = PairSelector(2).fit(X, X[:, 1] * X[:, 4] + 0.5 * X[:, 0] * X[:, 2])
    assert found.pairs_[:2].tolist() == [[1, 4], [0, 2]]
    assert np.isfinite(found.feature_importances_).all()


def test_pair_pvalues_allow_for_a_rare_class(rng):
    fits = (
        PairSelector(discrete_features=True).fit(
            rng.integers(0, 10, (10_000, 12)), rng.random(10_000) < 0.02
        )
        for _ in range(20)
    )
    assert sum(fit.pvalues_[0] < 0.05 for fit in fits) <= 3
