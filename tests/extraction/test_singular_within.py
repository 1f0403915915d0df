"""Tables in which some direction has no spread inside the classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from fastfs import LDA, KarhunenLoeve
from tests.reference.criteria import scatter


def test_flags_that_match_few_rows_by_chance_do_not_rule(rng):
    rates, y = np.clip(rng.normal(0.5, 0.12, (2, 5000)), 0, 1), np.arange(400) % 2
    X, seen = rng.random((400, 5000)) < rates[y], slice(10)
    assert (X[seen] == y[seen, None]).all(axis=0).any()
    assert LDA().fit(X[seen], y[seen]).score(X, y) > 0.99


@pytest.mark.parametrize("first", [0, 2])
def test_a_flag_that_chance_cannot_explain_rules_a_wide_table(first, rng):
    y = np.arange(400) % 2
    y[0] = first  # a class of one row casts no doubt on what parts the others
    X = np.column_stack([y, rng.normal(size=(400, 5000))])
    assert LDA().fit(X[:30], y[:30]).score(X, y) == 1


def test_unshrunk_on_too_few_rows_ignores_the_order_of_columns(rng):
    y = np.arange(400) % 20
    X = rng.normal(size=(400, 55)) + rng.normal(size=(20, 55))[y]
    ahead, back = (LDA(shrinkage=None).fit(A[:60], y[:60]).predict(A) for A in (X, X[:, ::-1]))
    assert (ahead == back).all()


def test_an_unseen_class_hides_no_perfect_combination(rng):
    y, x = np.arange(500) % 2, 100 * rng.normal(size=500)
    X = np.column_stack([x, x + y + 1e6])
    assert LDA().partial_fit(X, y, classes=[0, 1, 2]).score(X, y) == 1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_duration_that_the_class_fixes(method, rng):
    y = rng.integers(0, 2, 4000)
    start = 1.7e9 + rng.integers(0, 3e7, 4000)
    X = np.column_stack([rng.normal(size=4000), start, start + 60 + 60 * y])
    assert getattr(LDA(), method)(X, y).score(X, y) == 1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("other", ["duration", "flag"])
def test_a_perfect_combination_beside_another_way_to_part_classes(method, other, rng):
    y, (x, noise, start) = rng.integers(0, 3, 2000), rng.normal(size=(3, 2000))
    others = {
        "duration": [1e7 * start, 1e7 * start + 60 * (y == 1) + noise],
        "flag": [(y == 1) + 1e-5 * noise],
    }
    X = np.column_stack([x, x + (y == 0), *others[other]])
    assert getattr(LDA(), method)(X, y).score(X, y) == 1


@pytest.mark.parametrize("decimals", [7, 20])
def test_a_total_that_includes_a_flag_leaves_the_weak_directions(decimals, rng):
    y = np.arange(2000) % 4
    X = np.column_stack([rng.normal(size=(2000, 9)) + rng.normal(0, 0.2, (4, 9))[y], y == 1])
    total = np.round(X @ rng.normal(size=10), decimals)
    found = LDA().fit(np.column_stack([X, total]), y).eigenvalues_
    assert_allclose(found[1:], LDA().fit(X, y).eigenvalues_[1:], rtol=1e-2)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("offset", [1e9, 1e11, 1e13])
def test_the_rounding_of_far_means_parts_no_classes(method, offset, rng):
    y, X = np.arange(900) % 3, rng.integers(0, 30, (900, 4))
    found = getattr(LDA(), method)(np.column_stack([X, X[:, 0] + offset]), y)
    assert_allclose(found.eigenvalues_, LDA().fit(X, y).eigenvalues_, rtol=2e-2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_float32_rows_keep_the_near_classes_apart_beside_a_far_one(form, rng):
    y = rng.integers(0, 5, 4000)
    X = np.column_stack([rng.normal(size=(4000, 9)) + rng.normal(size=(5, 9))[y], y == 1])
    X = X.astype(np.float32)
    lda = LDA().fit(X, y)
    assert_allclose(lda.predict_proba(form(X)), lda.predict_proba(X.astype(float)), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(60, 300), (60, 59)])
def test_karhunen_loeve_turns_the_null_space_toward_the_class_means(form, shape, rng):
    y = np.arange(60) % 3
    X = rng.normal(size=shape) + rng.normal(size=(3, shape[1]))[y]
    within, between = scatter(X, y)[:2]
    null = linalg.null_space(within, 1e-12)
    wanted = (null @ np.linalg.eigh(null.T @ between @ null)[1])[:, :-3:-1]
    axes = KarhunenLoeve(matrix="within", order="separability").fit(form(X), y).components_
    assert_allclose(abs(axes[:2] @ wanted), np.eye(2), atol=1e-7)
    assert_allclose(axes @ axes.T, np.eye(len(axes)), atol=1e-9)
