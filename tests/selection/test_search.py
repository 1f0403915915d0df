import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier

from fastfs import LasVegasWrapper, SubsetSelector, search, separability
from fastfs.selection._subset import _BY_NAME
from tests.criteria.test_criteria import ALL, MONOTONE, sample
from tests.reference import criteria as reference

SEARCHES = list(_BY_NAME)
INEXACT = [name for name in SEARCHES if name != "branch_and_bound"]


def chosen(X, y, size, **options):
    return SubsetSelector(size, **options).fit(X, y).subset_.tolist()


def by_table(scores, p):
    """X and y, and a criterion that looks subsets up. Column j of X holds j."""
    return np.tile(np.arange(p), (4, 1)), [0, 1, 0, 1], lambda X, y: scores(set(X[0].tolist()))


def planted(n=400, p=12, seed=0):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n, p)), rng.integers(0, 2, n)
    X[:, [2, 5, 7]] += 1.2 * y[:, None]
    return X, y


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("criterion", [*ALL, LinearDiscriminantAnalysis(), separability])
def test_any_search_with_any_criterion(name, criterion):
    X, y = planted(p=8)
    if name == "branch_and_bound" and criterion not in MONOTONE:
        with pytest.raises(ValueError, match="monotone"):
            chosen(X, y, 3, search=name, criterion=criterion)
        return
    selector = SubsetSelector(3, search=name, criterion=criterion).fit(X, y)
    assert selector.subset_.tolist() == selector.history_[3]["subset"].tolist() == [2, 5, 7]
    assert selector.score_ == pytest.approx(separability(X[:, [2, 5, 7]], y, criterion))
    assert selector.is_optimal_ == (name in ("branch_and_bound", "exhaustive"))


@given(
    st.integers(0, 999), st.sampled_from(MONOTONE), st.integers(1, 7), st.booleans(), st.booleans()
)
def test_branch_and_bound_equals_exhaustive(seed, criterion, size, forced, copies):
    X, y = sample(seed, p=8)
    X[:, 6] = X[:, 1] if copies else X[:, 6]
    options = {"criterion": criterion, "include": [4] if forced else None}
    bound, every = (
        SubsetSelector(size, search=name, **options).fit(X, y)
        for name in ("branch_and_bound", "exhaustive")
    )
    assert bound.score_ == pytest.approx(every.score_, rel=1e-9)
    assert copies or bound.subset_.tolist() == every.subset_.tolist()


@pytest.mark.parametrize("criterion", ["fisher", "trace_ratio"])
@given(st.integers(0, 999))
def test_exhaustive_equals_brute_force(criterion, seed):
    X, y = sample(seed, p=6)
    best = max(
        combinations(range(6), 3),
        key=lambda subset: reference.separability(X[:, subset], y, criterion),
    )
    assert chosen(X, y, 3, search="exhaustive", criterion=criterion) == list(best)


@given(st.sampled_from(SEARCHES), st.integers(2, 7), st.data())
def test_every_search_ends_with_a_permitted_subset(name, p, data):
    low = data.draw(st.integers(1, p))
    high, include = data.draw(st.integers(low, p)), data.draw(st.sampled_from([None, [1]]))
    X, y = sample(p, p=p)
    selector = SubsetSelector((low, high), search=name, include=include).fit(X, y)
    assert len(selector.subset_) == high  # the criterion is monotone
    assert set(include or ()) <= set(selector.subset_)
    assert selector.score_ == pytest.approx(separability(X[:, selector.subset_], y))


def test_published_optima(data):
    cars = data.table("classic/cars93")
    for best, r2 in [
        ([3, 4, 9, 10], 0.7143794),
        ([3, 4, 9, 10, 11], 0.7241457),
        ([3, 4, 8, 9, 10, 11], 0.7310150),
    ]:
        selector = SubsetSelector(len(best), search="branch_and_bound").fit(
            cars.iloc[:, :-1], cars["Price"]
        )
        assert (selector.subset_.tolist(), selector.score_) == (best, pytest.approx(r2, abs=1e-7))
    men = data.table("classic/prostate").query("train == 1")
    selector = SubsetSelector(2, search="branch_and_bound").fit(men.iloc[:, :8], men["lpsa"])
    assert selector.get_feature_names_out().tolist() == ["lcavol", "lweight"]


def test_branch_and_bound_proves_half_of_wdbc():
    X, y = load_breast_cancer(return_X_y=True)
    selector = SubsetSelector(15, search="branch_and_bound").fit(X, y)
    assert selector.is_optimal_
    assert selector.n_evaluations_ < 155_117_520 / 1000
    assert selector.score_ >= SubsetSelector(15, search="floating_forward").fit(X, y).score_ - 1e-9


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_same_subset_as_scikit_learn(direction):
    X, y = sample(5, 150, 7)
    peer = SequentialFeatureSelector(
        KNeighborsClassifier(), n_features_to_select=3, direction=direction, scoring="roc_auc_ovr"
    )
    found = chosen(
        X, y, 3, criterion=KNeighborsClassifier(), search=direction, scoring="roc_auc_ovr"
    )
    assert found == peer.fit(X, y).get_support(indices=True).tolist()


@pytest.mark.parametrize(
    "name", ["floating_forward", "floating_backward", "plus_minus", "annealing", "genetic"]
)
def test_a_subset_that_forward_search_misses(name, rng):
    X = rng.normal(size=(300, 10))
    y = X[:, 3] + X[:, 8]
    X[:, 0] = y + rng.normal(0, 0.7, 300)
    assert 0 in chosen(X, y, 2)
    assert chosen(X, y + rng.normal(0, 0.01, 300), 2, search=name) == [3, 8]


@pytest.mark.parametrize("include", [[], [3]])
def test_floating_search_backtracks_over_free_columns(include):
    table = {(0,): 5, (1,): 4, (2,): 3, (0, 1): 6, (0, 2): 6, (1, 2): 8, (0, 1, 2): 9, (): 0}
    X, y, criterion = by_table(lambda subset: table[tuple(sorted(subset - {3}))], 3 + len(include))
    assert chosen(
        X, y, 2 + len(include), criterion=criterion, search="floating_forward", include=include
    ) == [1, 2, *include]


@pytest.mark.parametrize("name", [*SEARCHES, search.PlusMinus(1, 3)], ids=str)
def test_ties_go_to_the_lower_columns(name):
    X, y = planted()
    assert chosen(X[:, [2, 2, 2, 2]], y, 2, search=name) == [0, 1]
    if name != "branch_and_bound":
        assert chosen(X, y, 3, search=name, criterion=lambda X, y: 1.0) == [0, 1, 2]


def test_tol_in_each_direction(rng):
    X = rng.normal(size=(200, 5))
    y = X[:, :3].sum(axis=1) + rng.normal(0, 0.1, 200)
    options = {"criterion": LinearRegression(), "search": "backward"}
    assert chosen(X[:, :3], y, "auto", tol=1e-3, **options) == [0, 1, 2]
    assert chosen(X, y, "auto", tol=-0.01, **options) == chosen(X, y, "auto", tol=0.01) == [0, 1, 2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "r2"},
        {"criterion": "bhattacharyya"},
        {"search": "backward"},
        {"search": "floating_forward"},
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(4))
def test_automatic_size(options, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(600, 200)), rng.integers(0, 2, 600)
    assert len(chosen(X, y, "auto", **options)) <= 2
    X[:, 50:55] += y[:, None]
    kept = chosen(X, y, "auto", **options)
    assert set(range(50, 55)) <= set(kept)
    assert len(kept) <= 7


def test_automatic_size_sees_an_interaction(rng):
    X = rng.normal(size=(400, 6))
    assert chosen(
        X, X[:, 1] * X[:, 4] > 0, "auto", search="exhaustive", criterion=KNeighborsClassifier()
    ) == [1, 4]


def test_forcing_and_groups_by_name():
    X, y = planted()
    frame = pd.DataFrame(X, columns=list("abcdefghijkl")).assign(c=np.nan)
    selector = SubsetSelector(3, include=["a"], exclude=["c"], feature_groups=[["f", "l"]]).fit(
        frame, y
    )
    assert selector.get_feature_names_out().tolist() == ["a", "f", "h", "l"]
    assert list(selector.history_) == [1, 2, 3]
    for wrong in (
        {"include": ["z"]},
        {"include": [0], "exclude": [0]},
        {"feature_groups": [[0, 1], [1]]},
        {"include": [0, 1, 3, 4]},
    ):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            chosen(X, y, 3, **wrong)


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("budget", [{"max_evaluations": 50}, {"max_time": 1e-9}])
def test_a_budget_gives_the_best_so_far(name, budget):
    with pytest.warns(ConvergenceWarning, match="budget"):
        selector = SubsetSelector(10, search=name, **budget).fit(*planted(p=60))
    assert (len(selector.subset_), selector.is_optimal_) == (10, False)
    assert selector.n_evaluations_ <= 50


def test_hopeless_exhaustive_search_is_refused():
    with pytest.raises(ValueError, match=r"10\^17\.1 subsets.*branch_and_bound"):
        chosen(*planted(p=60), 30, search="exhaustive")


def test_wide_forward_search_forms_no_square_matrix():
    X, y = planted(200, 50_000)
    chosen(X[:, :500], y, 2)
    tracemalloc.start()
    assert {2, 5, 7} <= set(chosen(X, y, 10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * X.nbytes


def test_las_vegas_scores_each_subset_once():
    X, y = planted()
    selector = LasVegasWrapper(patience=500, random_state=0).fit(X[:, :3], y)
    assert (selector.n_evaluations_, selector.is_optimal_) == (7, True)
    assert selector.score_ == max(entry["score"] for entry in selector.history_.values())


def test_las_vegas_prefers_fewer_columns_and_runs_out_of_patience(rng):
    X, y = planted(p=40)
    assert LasVegasWrapper(patience=10, random_state=0).fit(X, y).n_evaluations_ < 100
    assert LasVegasWrapper(random_state=0).fit(np.column_stack([y, y, y]), y).support_.sum() == 1
    found = LasVegasWrapper(
        LinearDiscriminantAnalysis(), n_features_to_select=3, patience=999, random_state=0
    )
    assert found.fit(X[:, :8], y).subset_.tolist() == [2, 5, 7]
