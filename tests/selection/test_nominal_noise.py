"""Text columns of many levels: real ones count, and random ones hide nothing."""

import numpy as np
import pandas as pd
import pytest

from fastfs import SubsetSelector, information_gain
from fastfs._engines.nominal import condense


def with_text(X, codes):
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.join(pd.DataFrame(codes).add_prefix("t").map("level {}".format))


@pytest.mark.parametrize("search", ["forward", "backward", "floating_forward", "annealing"])
@pytest.mark.parametrize("as_classes", [False, True])
def test_the_automatic_size_allows_for_indicators(search, as_classes, rng):
    X, codes = rng.normal(size=(2000, 10)), rng.integers(0, 30, (2000, 4))
    y = 0.15 * X[:, :3].sum(axis=1) + 0.6 * (codes[:, 0] % 2 - 0.5) + rng.normal(size=2000)
    found = SubsetSelector(search=search, random_state=0).fit(
        with_text(X, codes), y > 0 if as_classes else y
    )
    assert found.support_[:3].all()
    assert found.support_[10:].tolist() == [True, False, False, False]
    assert found.support_[3:10].sum() <= 1  # the rule lets one in about a tenth of the time


def test_a_stray_label_leaves_a_real_column_its_worth(rng):
    for _ in range(10):
        codes = rng.integers(0, 100, 1000)
        y = np.append(2, (codes % 2 ^ (rng.random(1000) < 0.25))[1:])
        assert condense(codes, y).any()


def test_a_real_column_of_many_levels_is_not_taken_for_a_constant(rng):
    for _ in range(10):
        states = rng.permutation(1000) % 50
        y = 0.5 * rng.normal(size=50)[states] + rng.normal(size=1000)
        assert information_gain(pd.DataFrame({"state": states}, dtype="category"), y)[0] > 0


@pytest.mark.parametrize("priors", [[0.5, 0.5], [0.97, 0.03], [0.1] * 10])
def test_random_levels_seldom_beat_chance(priors, rng):
    draws = (
        (rng.integers(0, 50, 1000), rng.choice(len(priors), 1000, p=priors)) for _ in range(500)
    )
    assert sum(condense(*draw).any() for draw in draws) <= 3
