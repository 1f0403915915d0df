from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, sparse

from fastfs import SubsetSelector


def by_the_equations(name, X, y):
    cells, total, weight = np.unique(X, axis=0, return_inverse=True)[1], 0, 0
    for a, b in combinations(np.unique(y), 2):
        counts = np.array([np.bincount(cells[y == c], minlength=cells.max() + 1) for c in (a, b)])
        counts, sizes = counts[:, counts.any(axis=0)], counts.sum(axis=1)
        shares = np.maximum(counts / sizes[:, None], 0.5 / sizes.max())
        p, q = shares / shares.sum(axis=1, keepdims=True)

        def overlap(s):
            return np.log(np.sum(p**s * q ** (1 - s)))

        distance = {
            "divergence": (p - q) @ np.log(p / q),
            "bhattacharyya": -overlap(0.5),
            "chernoff": -optimize.minimize_scalar(overlap, bounds=(0, 1)).fun,
        }[name]
        total, weight = total + sizes.prod() * distance, weight + sizes.prod()
    return total / weight


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["divergence", "bhattacharyya", "chernoff"])
def test_a_search_over_many_nominal_columns_follows_the_equations(name, form, rng):
    y = rng.choice(3, 90, p=[0.6, 0.3, 0.1])
    X = 2.0 * rng.integers(0, rng.integers(1, 5, 130), (90, 130))
    X[:, 7] = np.where(rng.random(90) < 0.8, y, 5)
    selector = SubsetSelector(2, criterion=name, discrete_features=True).fit(form(X), y)
    first = np.argmax([by_the_equations(name, X[:, [j]], y) for j in range(130)])
    best = max(by_the_equations(name, X[:, [first, j]], y) for j in range(130) if j != first)
    assert selector.support_[first]
    assert selector.score_ == pytest.approx(best, rel=1e-8)
