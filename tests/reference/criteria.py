"""Scatter matrices and criteria, straight from their equations."""

from itertools import combinations

import numpy as np
from scipy.optimize import minimize_scalar


def scatter(X, y):
    within = between = 0
    for c in np.unique(y):
        rows, gap = X[y == c], X[y == c].mean(axis=0) - X.mean(axis=0)
        within = within + np.mean(y == c) * np.atleast_2d(np.cov(rows.T, bias=True))
        between = between + np.mean(y == c) * np.outer(gap, gap)
    return within, between


def log_det(A):
    return np.linalg.slogdet(A)[1]


def chernoff(gap, C1, C2, s):
    mixed = (1 - s) * C1 + s * C2
    spread = log_det(mixed) - (1 - s) * log_det(C1) - s * log_det(C2)
    return (s * (1 - s) * gap @ np.linalg.solve(mixed, gap) + spread) / 2


def divergence(gap, C1, C2):
    def kl(A, B):
        return np.trace(np.linalg.solve(B, A + np.outer(gap, gap))) - len(gap)

    return (kl(C1, C2) + kl(C2, C1)) / 2


def best_chernoff(*pair):
    found = minimize_scalar(lambda s: -chernoff(*pair, s), bounds=(0, 1), options={"xatol": 1e-9})
    return -found.fun


PAIRWISE = {
    "bhattacharyya": lambda *pair: chernoff(*pair, 0.5),
    "jeffries_matusita": lambda *pair: 2 * (1 - np.exp(-chernoff(*pair, 0.5))),
    "chernoff": best_chernoff,
    "divergence": divergence,
}


def separability(X, y, name):
    if name == "r2":
        design = np.column_stack([np.ones(len(X)), X])
        return 1 - np.var(y - design @ np.linalg.lstsq(design, y)[0]) / np.var(y)
    if name in PAIRWISE:
        values, weights = [], []
        for a, b in combinations(np.unique(y), 2):
            A, B = X[y == a], X[y == b]
            covariances = np.atleast_2d(np.cov(A.T)), np.atleast_2d(np.cov(B.T))
            values.append(PAIRWISE[name](A.mean(axis=0) - B.mean(axis=0), *covariances))
            weights.append(len(A) * len(B))
        return np.average(values, weights=weights)
    within, between = scatter(X, y)
    if name == "trace_ratio":
        return between.trace() / within.trace()
    if name == "fisher":
        return np.linalg.solve(within, between).trace()
    return log_det(within + between) - log_det(within)


def entropy(*columns):
    shares = np.unique(np.column_stack(columns), axis=0, return_counts=True)[1] / len(columns[0])
    return -shares @ np.log2(shares)


def information(a, b):
    return entropy(a) + entropy(b) - entropy(a, b)


def mdl_cuts(x, y):
    """Fayyad and Irani (1993)."""
    cuts = np.unique(x)[1:]
    if not len(cuts) or len(set(y)) == 1:
        return []
    gains = np.array([information(x < cut, y) for cut in cuts])
    cut = cuts[np.argmax(gains > gains.max() - 1e-11)]
    left, right = y[x < cut], y[x >= cut]
    costs = [len(set(part)) * entropy(part) for part in (y, left, right)]
    delta = np.log2(3 ** len(set(y)) - 2) - costs[0] + costs[1] + costs[2]
    if gains.max() <= (np.log2(len(x) - 1) + delta) / len(x):
        return []
    return [*mdl_cuts(x[x < cut], left), cut, *mdl_cuts(x[x >= cut], right)]


def mrmr(X, y, count, method):
    chosen = []

    def merit(x):
        relevance = information(x, y)
        if not chosen:
            return relevance
        redundancy = np.mean([information(x, X[:, s]) for s in chosen])
        joint = np.array(
            [entropy(x, X[:, s]) + entropy(y) - entropy(x, X[:, s], y) for s in chosen]
        )
        conditional = joint - [information(X[:, s], y) for s in chosen]
        return {
            "mid": relevance - redundancy,
            "miq": relevance / redundancy,
            "jmi": joint.mean(),
            "cmim": min(relevance, conditional.min()),
        }[method]

    for _ in range(count):
        chosen.append(
            max((j for j in range(X.shape[1]) if j not in chosen), key=lambda j: merit(X[:, j]))
        )
    return chosen


def interaction_statistic(a, b, y):
    codes = [np.unique(v, return_inverse=True)[1] for v in (a, b, y)]
    seen = np.zeros([c.max() + 1 for c in codes])
    np.add.at(seen, tuple(codes), 1)
    fitted = np.ones_like(seen)
    for axis in list(range(3)) * 100:
        fitted *= seen.sum(axis, keepdims=True) / np.maximum(
            fitted.sum(axis, keepdims=True), 1e-300
        )
    statistic = 2 * np.sum(seen[seen > 0] * np.log(seen[seen > 0] / fitted[seen > 0]))
    return statistic, np.prod(np.array(seen.shape) - 1)
