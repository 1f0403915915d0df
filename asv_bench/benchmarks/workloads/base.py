"""What a workload is, and the data that several families use."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

DATA = Path(os.environ.get("FASTFS_DATA", Path(__file__).parents[4] / "shared" / "data"))


@dataclass(frozen=True)
class Workload:
    """``ours`` and ``peer`` take what ``data`` returns, and give answers of the same form.

    Peers are imported inside ``peer``, so asv runs without them.
    """

    name: str
    data: Callable
    ours: Callable
    quality: Callable  # (answer, *data) -> a figure; larger is better
    peer_name: str = ""
    peer: Callable | None = None
    agree: Callable | None = None  # (ours, theirs, *data); by default, our quality is no worse
    target: float | None = None


class Timed(NamedTuple):
    """The answer of a peer that runs in another process and times itself."""

    seconds: float
    answer: object


class NoData(Exception):
    """The real data sets are not on this machine."""


def real(name):
    path = DATA / "asu" / f"{name}.npz"
    if not path.exists():
        raise NoData(name)
    with np.load(path) as file:
        return file["X"].astype(float), file["y"].astype(int)


def classes(n, p, n_classes=2, informative=5, dtype=np.float64):
    """Gaussian columns, of which the first few have a mean for each class."""
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((n, p), dtype=dtype), rng.integers(0, n_classes, n)
    means = np.array([rng.permutation(n_classes) for _ in range(informative)]).T
    X[:, :informative] += (means / means.std() * 0.6)[y]
    return X, y


def genotypes(n, p, informative=5):
    rng = np.random.default_rng(0)
    X = rng.binomial(2, rng.uniform(0.2, 0.5, p), (n, p)).astype(np.int8)
    risk = X[:, :informative].sum(axis=1) + rng.normal(size=n)
    return X, (risk > np.median(risk)).astype(int)


def planted_found(scores, *data, informative=5):
    """The share of the planted columns that lead the ranking."""
    return float(np.mean(np.argsort(-scores)[:informative] < informative))


def agree_to(tolerance):
    """Equal to within a share of the peer's largest value."""
    return lambda ours, theirs, *data: abs(ours - theirs).max() <= tolerance * abs(theirs).max()


def close(tolerance):
    return lambda ours, theirs, *data: np.allclose(ours, theirs, rtol=0, atol=tolerance)
