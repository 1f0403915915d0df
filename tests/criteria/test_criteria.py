import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, sparse, stats
from sklearn.feature_selection import SelectKBest, f_classif

import fastfs
from fastfs import SubsetSelector, criteria, fisher_score, information_gain, separability
from fastfs._core.table import read_table
from fastfs._core.target import read_target
from fastfs._core.threads import Workers
from fastfs._engines import covariances
from fastfs._engines.subset_factor import Groups
from fastfs.criteria._dataset import Dataset
from fastfs.criteria._separability import as_criterion
from tests.reference import criteria as reference

DENSITY = ["bhattacharyya", "chernoff", "jeffries_matusita", "divergence"]
MONOTONE = ["fisher", "log_det", "r2", *DENSITY]
ENTROPY = ["shannon", "quadratic"]
ALL = ["trace_ratio", *MONOTONE, *ENTROPY]
SEEDS = st.integers(0, 999)


def sample(seed, n=90, p=5, n_classes=3):
    rng = np.random.default_rng(seed)
    y = np.append(np.arange(n - 10) % n_classes, [0] * 10)
    mixing = np.eye(p) + rng.normal(0, 0.3, (n_classes, p, p))
    return np.einsum("ij,ijk->ik", rng.normal(size=(n, p)), mixing[y]) + rng.normal(
        size=(n_classes, p)
    )[y], y


def bind(name, X, y, items=None, nominal="auto"):
    data = Dataset.by_column(read_table(X, nominal), read_target(y, len(y)), Workers())
    data.items = items or data.items
    return as_criterion(name, True).bind(data)


@pytest.mark.parametrize("name", ["trace_ratio", *MONOTONE])
@given(SEEDS, st.integers(1, 6), st.integers(2, 4))
def test_criteria_follow_their_equations(name, seed, p, n_classes):
    X, y = sample(seed, p=p, n_classes=n_classes)
    assert separability(X, y, name) == pytest.approx(reference.separability(X, y, name), rel=1e-7)


@pytest.mark.parametrize("name", MONOTONE)
def test_many_columns_at_once(name):
    X, y = sample(0, 900, 120, 2)
    assert separability(X, y, name) == pytest.approx(reference.separability(X, y, name), rel=1e-6)
    assert separability(np.column_stack([X, X[:, 0]]), y, name) == pytest.approx(
        separability(X, y, name)
    )


@pytest.mark.parametrize("name", MONOTONE)
@given(SEEDS)
def test_monotone_unit_free_and_blind_to_redundancy(name, seed):
    X, y = sample(seed)
    whole = separability(X, y, name)
    assert 0 <= separability(X[:, 1:], y, name) <= whole
    assert separability(X * [1e-8, 1, 1e7, 3, 1] + [0, 1e6, 0, 0, 0], y, name) == pytest.approx(
        whole, rel=1e-7
    )
    padded = np.column_stack([X[:, 0] - 2 * X[:, 3], X, X[:, 1], np.full(len(X), 0.1)])
    assert separability(padded, y, name) == pytest.approx(whole, rel=1e-7)


@pytest.mark.parametrize("name", ALL)
def test_an_offset_and_sparse_storage_change_nothing(name):
    X, y = sample(1)
    X = np.round(X * 1024) / 1024
    assert separability(X + 1e9, y, name) == pytest.approx(separability(X, y, name), rel=1e-5)
    assert separability(sparse.csr_array(X), y, name) == pytest.approx(separability(X, y, name))


@pytest.mark.parametrize("name", ALL)
def test_zero_on_identical_classes(name):
    frame = pd.DataFrame({"kind": ["a"] * 2 + ["b"] * 5, "x": [0.3, 1.5, 2.2, 0.1, 5.5, 3, 4]})
    for columns in (["kind"], ["kind", "x"]):
        assert 0 <= separability(pd.concat([frame[columns]] * 2), [0] * 7 + [1] * 7, name) < 1e-12


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("name", ALL)
def test_updates_equal_scores_from_scratch(name, grouped, lazy, rng, monkeypatch):
    monkeypatch.setattr(covariances, "WHOLE_COLUMNS", 0 if lazy else 400)
    X, y = sample(2, p=6)
    X = np.column_stack(
        [X, X[:, 0] + X[:, 1], X[:, 2], np.ones(90), rng.integers(0, [3, 2], (90, 2))]
    )
    items = Groups.of_sizes(rng.permutation(11), [2, 1, 3, 1, 1, 2, 1]) if grouped else None
    evaluator, everything = bind(name, X, y, items, [9, 10]), np.arange(7 if grouped else 11)
    for _ in range(12):
        subset = np.sort(rng.choice(everything, rng.integers(2, len(everything)), replace=False))
        outside = np.setdiff1d(everything, subset)
        expected = [evaluator.score(np.sort([*subset, item])) for item in outside]
        assert_allclose(
            evaluator.score_additions(tuple(subset), outside), expected, rtol=1e-7, atol=1e-10
        )
        expected = [evaluator.score(subset[subset != item]) for item in subset]
        assert_allclose(
            evaluator.score_removals(tuple(subset), subset), expected, rtol=1e-7, atol=1e-10
        )


def test_gaussian_criteria_against_numerical_integration(rng):
    y = np.repeat([0, 1], [60, 140])
    x = rng.normal(1.5 * y, 1 + y)
    first, second = (stats.norm(x[y == c].mean(), x[y == c].std(ddof=1)) for c in (0, 1))
    grid = np.linspace(-30, 30, 60001)
    p, q = first.pdf(grid), second.pdf(grid)

    def overlap(s):
        return -np.log(integrate.trapezoid(p**s * q ** (1 - s), grid))

    for criterion, expected in [
        ("bhattacharyya", overlap(0.5)),
        (criteria.Chernoff(0.2), overlap(0.2)),
        ("chernoff", max(map(overlap, np.linspace(0.3, 0.7, 401)))),
        ("jeffries_matusita", integrate.trapezoid((np.sqrt(p) - np.sqrt(q)) ** 2, grid)),
        (
            "divergence",
            integrate.trapezoid((p - q) * (first.logpdf(grid) - second.logpdf(grid)), grid),
        ),
    ]:
        assert separability(x[:, None], y, criterion) == pytest.approx(expected, rel=1e-5)
    bounds = [c.error_bound(x[:, None], y) for c in (criteria.Chernoff(), criteria.Bhattacharyya())]
    assert integrate.trapezoid(np.minimum(0.3 * p, 0.7 * q), grid) < bounds[0] <= bounds[1]
    assert bounds[1] == pytest.approx(min(np.sqrt(0.21) * np.exp(-overlap(0.5)), 0.3))


def test_unit_gaussians_two_apart():
    assert separability(
        [[-1], [0], [1], [1], [2], [3]], [0, 0, 0, 1, 1, 1], "bhattacharyya"
    ) == pytest.approx(0.5)


def test_discrete_densities_and_mixed_tables(rng):
    p, q = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.3, 0.6])
    frame = pd.DataFrame(
        {"kind": np.repeat(list("abcabc"), [5, 3, 2, 2, 6, 12]), "x": rng.normal(size=30)}
    )
    y = np.repeat([0, 1], [10, 20])
    best = max(-np.log(p**s @ q ** (1 - s)) for s in np.linspace(0, 1, 2001))
    for name, value in [
        ("bhattacharyya", -np.log(np.sqrt(p * q).sum())),
        ("chernoff", best),
        ("divergence", (p - q) @ np.log(p / q)),
    ]:
        assert separability(frame[["kind"]], y, name) == pytest.approx(value)
        assert separability(frame, y, name) == pytest.approx(
            value + separability(frame[["x"]], y, name)
        )
    indicators = pd.get_dummies(frame, drop_first=True, dtype=float).to_numpy()
    assert separability(frame, y) == pytest.approx(reference.separability(indicators, y, "fisher"))
    assert bind("bhattacharyya", frame, y).monotone
    assert not bind("bhattacharyya", frame[:-12], y[:-12]).monotone


@pytest.mark.parametrize("name", ALL)
def test_a_separating_column_ranks_first_and_an_identifier_last(name, rng):
    y = np.arange(200) % 2
    frame = pd.DataFrame(
        {"exact": 3.5 * y, "real": y + rng.normal(size=200), "id": [f"n{i}" for i in range(200)]}
    )
    exact, real, identifier = (separability(frame[[column]], y, name) for column in frame)
    assert exact > real > identifier == 0


@pytest.mark.parametrize("name", MONOTONE)
def test_too_few_rows(name, rng):
    X, y = rng.normal(size=(8, 30)), np.arange(8) % 2
    evaluator = bind(name, X, y)
    scores = [evaluator.score(range(size)) for size in range(1, 31)]
    assert np.isfinite(scores).all()
    assert not evaluator.monotone or (np.diff(scores) > -1e-9).all()
    summed = np.column_stack([X[:, :2], X[:, 0] + X[:, 1]])
    assert separability(summed, y, name) == pytest.approx(separability(X[:, :2], y, name))


def test_trace_ratio_can_standardise():
    X, y = sample(3)
    assert separability(X * [1, 9, 1, 1e5, 1], y, criteria.TraceRatio(True)) == pytest.approx(
        separability(X / X.std(axis=0), y, "trace_ratio")
    )


def test_entropy_by_cell_counts(rng):
    X, y = rng.integers(0, 3, (300, 2)), rng.integers(0, 3, 300)
    cells = 3 * X[:, 0] + X[:, 1]
    assert separability(X, y, "shannon") == pytest.approx(reference.information(cells, y))

    def quadratic(labels):
        return 2 * (1 - np.sum((np.bincount(labels) / len(labels)) ** 2))

    expected = quadratic(y) - sum(np.mean(cells == c) * quadratic(y[cells == c]) for c in range(9))
    assert separability(X, y, "quadratic") == pytest.approx(expected)


@pytest.mark.parametrize("name", ENTROPY)
def test_entropy_by_neighbours(name, rng):
    y = np.repeat([0, 1], 1000)
    for noise in (
        rng.normal(size=(2000, 1)),
        rng.normal(size=(2000, 50)),
        rng.integers(0, 5, (2000, 2)),
    ):
        assert separability(noise, y, name) < 0.02
    a = rng.normal(2 * y)
    assert separability(a[:, None], y, name) == pytest.approx(
        0.486 if name == "shannon" else 0.55, abs=0.05
    )
    assert separability(np.column_stack([a, a]), y, name) == separability(a[:, None], y, name)


def test_published_iris_values(data):
    iris = data.table("classic/iris")
    X, y = iris.iloc[:, :4], iris["Species"]
    assert separability(X, y, "fisher") == pytest.approx(32.47732024, abs=1e-7)
    assert np.exp(-separability(X, y, "log_det")) == pytest.approx(0.02343863, abs=1e-8)


def test_published_watermelon_gains(data):
    melons = data.table("classic/watermelon_3.0")
    gains = information_gain(melons.iloc[:, 1:], melons["好瓜"], discretize="split")
    assert_allclose(
        gains, [0.109, 0.143, 0.141, 0.381, 0.289, 0.006, 0.262, 0.349, 0.998], atol=1e-3
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_information_gain_by_each_rule(form, rng):
    y = rng.integers(0, 3, 150)
    X = (y[:, None] * [0, 0.5, 1.5, 4, -2] + rng.normal(size=(150, 5))).round(1) * (
        rng.random((150, 5)) < 0.8
    )
    by_mdl = [reference.information(np.digitize(x, reference.mdl_cuts(x, y)), y) for x in X.T]
    assert_allclose(information_gain(form(X), y), by_mdl, atol=1e-12)
    by_cut = [max(reference.information(x < cut, y) for cut in np.unique(x)) for x in X.T]
    assert_allclose(information_gain(form(X), y, discretize="split"), by_cut)
    by_rank = [reference.information((stats.rankdata(x) - 0.5) * 4 // 150, y) for x in X.T]
    assert_allclose(information_gain(form(X), y, discretize=4), by_rank)
    X[rng.random(X.shape) < 0.2] = np.nan
    as_levels = [reference.information(np.nan_to_num(x, nan=9), y) for x in np.sign(X).T]
    assert_allclose(information_gain(form(np.sign(X)), y), as_levels)


def test_a_column_of_many_levels_keeps_what_it_really_tells(rng):
    levels = rng.integers(0, 400, 4000)
    y = (levels % 2) ^ (rng.random(4000) < 0.1)
    frame = pd.DataFrame({"postcode": levels, "noise": rng.permutation(levels)}).astype("category")
    assert_allclose(information_gain(frame, y), [0.5, 0], atol=0.06)
    assert fisher_score(frame, y)[0] > 1 > fisher_score(frame, y)[1] == 0


def test_fisher_score_is_the_f_statistic_rescaled():
    X, y = sample(4)
    assert_allclose(fisher_score(X, y) * 87 / 2, f_classif(X, y)[0])
    assert_allclose(fisher_score(sparse.csr_array(X), y), fisher_score(X, y))
    padded = np.column_stack([np.ones(90), y, X])
    assert fisher_score(padded, y)[:2].tolist() == [0, np.inf]
    assert SelectKBest(fisher_score, k=1).fit(padded, y).get_support(indices=True).tolist() == [1]


@pytest.mark.parametrize("name", DENSITY)
def test_a_rare_flag_does_not_outrank_a_real_column(name, rng):
    y = np.arange(100) % 2
    evaluator = bind(name, np.column_stack([np.arange(100) == 0, rng.normal(y)]), y)
    assert evaluator.score([0]) < evaluator.score([1]) / 5


@pytest.mark.parametrize("criterion", ["shannon", "quadratic"])
@pytest.mark.parametrize("share", [0.01, 0.1])
def test_gaps_cost_the_entropy_criteria_only_their_rows(criterion, share, rng):
    X = rng.normal(size=(2000, 4))
    y = X[:, 0] + X[:, 1] > 0
    whole = separability(X[:, :2], y, criterion)
    X[rng.random(X.shape) < share] = np.nan
    complete = ~np.isnan(X[:, :2]).any(axis=1)
    least = complete.mean() * separability(X[complete, :2], y[complete], criterion)
    assert least < separability(X[:, :2], y, criterion) < whole + 0.01
    assert sorted(SubsetSelector(criterion=criterion).fit(X, y).subset_) == [0, 1]


@pytest.mark.parametrize("criterion", [criteria.Fisher(), criteria.Bhattacharyya()], ids=repr)
def test_scores_hold_when_the_whole_covariance_is_computed_midway(criterion):
    X, y = sample(0, 400, 90)
    by_parts, whole = bind(criterion, sparse.csr_array(X), y), bind(criterion, X, y)
    source = getattr(by_parts, "parts", [by_parts])[0].factor.source
    assert source.whole is None
    for size in range(1, 40):
        for ask in (
            lambda e: e.score(range(size)),
            lambda e: e.score_additions(range(size), np.arange(40, 90)),
        ):
            assert_allclose(ask(by_parts), ask(whole), rtol=1e-9)
    assert source.whole is not None


@pytest.mark.parametrize("p", [1, 3])
def test_entropy_by_a_tree_equals_that_by_all_pairs(p, rng, monkeypatch):
    X = rng.normal(size=(2500, p)) * [1e-3, 5, 1e6][:p] + 100
    y = X[:, 0] + 1e-3 * rng.normal(size=2500) > 100
    X[rng.random(X.shape) < 0.02] = np.nan
    expected = fastfs.separability(X, y, "shannon")
    monkeypatch.setattr("fastfs.criteria._entropy._TREE_ROWS", 0)
    assert fastfs.separability(X, y, "shannon") == pytest.approx(expected, rel=1e-12)
    assert expected > 0.1


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize("offset", [0, 30_000])
@pytest.mark.parametrize("criterion", ["fisher", "r2", "bhattacharyya"])
def test_a_search_of_many_columns_is_alike_in_either_order(dtype, offset, criterion, rng):
    y = np.arange(400) % 3
    X = (20 * rng.normal(size=(400, 900)) + np.outer(y, rng.normal(0, 4, 900)) + offset).astype(
        dtype
    )
    X[:, 7] = 1234
    selector = fastfs.SubsetSelector(criterion=criterion, n_features_to_select=5)
    expected = selector.fit(X, y).subset_, selector.score_
    selector.fit(np.asfortranarray(X), y)
    assert list(selector.subset_) == list(expected[0])
    assert selector.score_ == pytest.approx(expected[1], rel=1e-10)
