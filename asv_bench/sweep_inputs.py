"""The sweep's inputs: twelve forms of a generated table, and the real sets."""

from functools import cache

import numpy as np
import pandas as pd
from benchmarks.workloads.base import DATA, classes
from scipy import sparse

# Tiny, tall, wide and middling shapes, by how a method's cost grows with the rows.
SHAPES = {
    "linear": ((83, 17), (31_007, 113), (337, 6421), (2503, 709)),
    "quadratic": ((83, 17), (1511, 59), (191, 3301), (907, 311)),
}
# The least and the most rows and columns of drawn ones.
RANGES = {
    "linear": (
        ((40, 6), (200, 30)),
        ((400, 6), (60_000, 200)),
        ((40, 500), (500, 8000)),
        ((600, 250), (4000, 1200)),
    ),
    "quadratic": (
        ((40, 6), (200, 30)),
        ((300, 6), (2000, 100)),
        ((40, 400), (400, 4000)),
        ((400, 100), (1200, 800)),
    ),
}


def drawn_shapes(seed):
    """Log-uniform, so that the sizes where one route gives way to another come up too."""
    random = np.random.default_rng(seed)
    return {
        growth: [tuple(np.exp(random.uniform(*np.log(ends))).astype(int).tolist()) for ends in each]
        for growth, each in RANGES.items()
    }


def thinned(X):
    return sparse.csr_array(X * (np.random.default_rng(1).random(X.shape) < 0.1))


def forms(tiny, tall, wide, middling):
    (X, y), (n, p) = classes(*tall), tall
    square, labels = classes(*middling)
    return {
        "tiny": classes(*tiny),
        "tall": (X, y),
        "wide": classes(*wide),
        "float32": (X.astype(np.float32), y),
        "Fortran": (np.asfortranarray(X), y),
        "integer": ((10 * X).astype(np.int16), y),
        "frame": (pd.DataFrame(X).add_prefix("x"), y),
        "sparse": (thinned(X), y),
        "middling": (square, labels),
        "middling sparse": (thinned(square), labels),
        "many classes": classes(max(n // 4, 170), p, 17),
        "imbalanced": (X, (X[:, 0] + X[:, -1] > 3).astype(int)),
    }


@cache
def real_sets():
    """Each in the dtype it is stored in. Text is sparse, as people hold it."""
    found = {}
    for path in sorted(DATA.glob("*/*.npz")):
        with np.load(path) as file:
            X, y = file["X"], file["y"]
        found[path.stem] = sparse.csr_array(X) if np.mean(X != 0) < 0.05 else X, y
    return found


@cache
def inputs(growth):
    return forms(*SHAPES[growth]) | real_sets()
