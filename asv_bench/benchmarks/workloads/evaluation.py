from functools import partial

import numpy as np
from sklearn import manifold

import fastfs

from .base import DATA, NoData, Workload, agree_to, classes


def gametes():
    if not DATA.exists():
        raise NoData("gametes")
    with np.load(DATA / "gametes" / "binary.npz") as file:
        return file["X"], file["y"]


def by_refitting(X, y):
    from fast_select import MultiSURF

    shuffle = np.random.default_rng(0).permutation
    scores = np.array(
        [
            MultiSURF(1, backend="cpu").fit(X, shuffle(y) if b else y).feature_importances_
            for b in range(200)
        ]
    )
    return (scores.max(axis=1)[:, None] >= scores[0]).mean(axis=0)


def permutations(label, data, planted, target=None):
    return Workload(
        f"199 permutations of MultiSURF, {label}",
        data,
        lambda X, y: fastfs.permutation_test(fastfs.MultiSURF(), X, y).familywise_pvalues,
        lambda pvalues, X, y: -pvalues[planted].max(),
        "fast-select, refitted",
        by_refitting,
        lambda ours, theirs, *data: np.array_equal(ours < 0.05, theirs < 0.05),
        target,
    )


def trustworthiness(n, p, target=None):
    return Workload(
        f"embedding quality, {n:,} x {p}",
        partial(classes, n, p),
        lambda X, y: np.float64(fastfs.embedding_quality(X, X[:, :2]).trustworthiness),
        lambda value, X, y: value,
        "scikit-learn, trustworthiness alone",
        lambda X, y: np.float64(manifold.trustworthiness(X, X[:, :2])),
        agree_to(1e-9),
        target,
    )


WORKLOADS = [
    permutations("1,600 x 20 genotypes", gametes, slice(18, None), 50),
    permutations("701 x 93", partial(classes, 701, 93), slice(5)),
    trustworthiness(10_000, 50, 5),
    trustworthiness(3001, 257),
]
