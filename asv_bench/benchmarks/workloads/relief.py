from functools import partial

import numpy as np

import fastfs

from .base import Workload, classes, close, genotypes, planted_found, real


def scores(name, X, y):
    return getattr(fastfs, name)(1).fit(X, y).feature_importances_


def peer_scores(name, X, y):
    import fast_select

    options = {"n_neighbors": 10} if name == "ReliefF" else {}
    peer = getattr(fast_select, name)(1, backend="cpu", discrete_limit=3, **options)
    return peer.fit(X, y).feature_importances_


def beside_peer(name, label, data, target=None, tolerance=1e-4, quality=planted_found):
    ours, peer = partial(scores, name), partial(peer_scores, name)
    return Workload(
        f"{name}, {label}", data, ours, quality, "fast-select", peer, close(tolerance), target
    )


def beside_clean(name, label, spoil):
    """The peer is our own fit on the clean table, so the ratio is 1 / (the cost of the mess)."""

    def data():
        X, y = classes(10_000, 200)
        return spoil(X.copy(), np.random.default_rng(1)), X, y

    return Workload(
        f"{name}, 10,000 x 200, {label}",
        data,
        lambda messy, X, y: scores(name, messy, y),
        planted_found,
        "fastfs, clean",
        lambda messy, X, y: scores(name, X, y),
        target=1 / 3,
    )


def with_gaps(X, rng):
    return np.where(rng.random(X.shape) < 0.05, np.nan, X)


def half_nominal(X, rng):
    X[:, 100:] = rng.integers(0, 3, (len(X), 100))
    return X


def best_score(scores, *data):
    return float(scores.max())


WORKLOADS = [
    beside_peer("ReliefF", "10,000 x 200", partial(classes, 10_000, 200), 8),
    beside_peer("ReliefF", "30,000 x 20", partial(classes, 30_000, 20), 12),
    beside_peer("ReliefF", "500 x 20,000", partial(classes, 500, 20_000), 4, 3e-4),
    # Distances tie among genotypes, and the peer breaks the ties another way.
    beside_peer("ReliefF", "2,000 x 10,000 genotypes", partial(genotypes, 2000, 10_000), 50, 5e-3),
    beside_peer("ReliefF", "7,001 x 73, 6 classes", partial(classes, 7001, 73, 6)),
    beside_peer("ReliefF", "madelon", partial(real, "madelon"), quality=best_score),
    beside_peer("ReliefF", "Isolet", partial(real, "Isolet"), tolerance=1e-3, quality=best_score),
    beside_peer("ReliefF", "100 x 20", partial(classes, 100, 20)),
    beside_peer("MultiSURF", "10,000 x 200", partial(classes, 10_000, 200), 6),
    beside_peer("MultiSURF", "2,000 x 10,000 genotypes", partial(genotypes, 2000, 10_000), 50),
    # Here the peer's scores are 2e-4 from a float64 reference.
    beside_peer("MultiSURF", "13,003 x 31", partial(classes, 13_003, 31), tolerance=3e-4),
    beside_peer("SURF", "5,000 x 333", partial(classes, 5000, 333), tolerance=2e-3),
    beside_clean("ReliefF", "5% missing", with_gaps),
    beside_clean("ReliefF", "half nominal", half_nominal),
    beside_clean("MultiSURF", "5% missing", with_gaps),
    beside_clean("MultiSURF", "half nominal", half_nominal),
]
