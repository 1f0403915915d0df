from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from fastfs._core.table import read_table
from fastfs._core.threads import Workers
from fastfs._engines import pair_strips, pair_tiles
from fastfs._engines.columns import column_ranges, profile_columns, row_major
from fastfs._engines.neighbours import Index
from fastfs._engines.pair_space import range_space
from fastfs._engines.pair_sums import mean_pair_distance
from fastfs._kernels.pair_radius import RadiusRule, fill_strip
from tests.reference.relief import diffs_and_distances, nearest

EDGES = st.sampled_from([2, 3, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 193])
KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "ratings": lambda rng, shape: rng.integers(0, 5, shape) / 10,
    "genotypes": lambda rng, shape: rng.integers(0, 3, shape) * 1.0,
    "duplicates": lambda rng, shape: rng.normal(size=(4, shape[1]))[rng.integers(0, 4, shape[0])],
    "tight clusters": lambda rng, shape: (
        rng.integers(0, 2, (shape[0], 1)) + rng.normal(0, 1e-7, shape)
    ),
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
}


def space_of(X, squared=False, declared="auto"):
    profile = profile_columns(read_table(X, declared), Workers())
    return range_space(profile, Workers(), squared), profile.nominal


def assert_nearest(space, distances, groups, k, targets=None):
    rows, seen = np.arange(len(groups)), []
    for found in pair_tiles.nearest_by_group(space, groups, k, Workers(2), targets):
        seen += found.targets.tolist()
        for t, i in enumerate(found.targets):
            for g in range(groups.max() + 1):
                expected = nearest(distances[i], rows[(groups == g) & (rows != i)], k)
                assert found.rows[g, t, : found.counts[g, t]].tolist() == sorted(expected)
    assert sorted(seen) == list(rows if targets is None else targets)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", KINDS)
@given(
    n=EDGES,
    p=EDGES,
    k=st.sampled_from([1, 10, 32, 33]),
    squared=st.booleans(),
    gaps=st.sampled_from([0, 0, 0.1, 0.7]),
    seed=st.integers(0, 99),
)
def test_neighbours_are_exact_at_every_tile_edge(form, kind, n, p, k, squared, gaps, seed):
    rng = np.random.default_rng(seed)
    X = KINDS[kind](rng, (n, p - 1))
    X[:, : seed % 3] = rng.integers(0, 2, X[:, : seed % 3].shape)
    X[rng.random(X.shape) < gaps] = np.nan
    groups = rng.permutation(n) % (1 + seed % 4)
    space, nominal = space_of(form(X), squared)
    targets = np.arange(0, n, 3) if seed % 5 == 0 else None
    distances = diffs_and_distances(X, nominal, 1 + squared)[1]
    # Tables this small would never take 12-bit screening, nor the search by blocks.
    for coarse in {False, not squared and form is np.asarray and len(space.scale) > 0}:
        space._coarse_suffices = coarse
        assert_nearest(space, distances, groups, k, targets)
        with patch.object(pair_tiles, "_STRIP_ROWS", 0):
            assert_nearest(space, distances, groups, k, targets)


@pytest.mark.parametrize("strip_rows", [0, 4096])
def test_many_blocks_batches_and_levels(strip_rows, rng, monkeypatch):
    monkeypatch.setattr(pair_tiles, "_STRIP_ROWS", strip_rows)
    monkeypatch.setattr(pair_tiles, "TASK_COST", 1)
    X = np.column_stack([rng.normal(size=(700, 3)), rng.integers(0, [4, 17, 600], (700, 3))])
    X[rng.random(X.shape) < 0.03] = np.nan
    space, nominal = space_of(X, declared=[3, 4, 5])
    distances = diffs_and_distances(X, nominal)[1]
    assert_nearest(space, distances, rng.integers(0, 3, 700), 5)
    monkeypatch.setattr(pair_tiles, "_LIST_BYTES", 200_000)
    assert_nearest(space, distances, rng.integers(0, 9, 700), 3)


@pytest.mark.parametrize("order", ["in turn", "shuffled", "overlapping"])
@pytest.mark.parametrize("reach", [1, 3, 88])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_mirrored_tiles_give_the_same_neighbours(rng, monkeypatch, form, reach, order):
    n, n_strips = 601, 10
    X = np.column_stack([rng.normal(size=(n, 5)), rng.integers(0, 3, (n, 2))])
    X[rng.random(X.shape) < 0.03] = np.nan
    space, nominal = space_of(form(X))
    distances = diffs_and_distances(X, nominal)[1]
    np.fill_diagonal(distances, np.nan)
    radii = np.nanmean(distances, axis=1) - np.nanstd(distances, axis=1) / 2

    monkeypatch.setattr(pair_strips, "_REACH", reach)
    rows, rule = space.pack(np.arange(n), Workers()), RadiusRule(np.nan, np.zeros(640), 0.5)
    strips, masks, n_mirrored = pair_strips.Strips(rows, rows, pair_cost=100), {}, []
    pending = list(rng.permutation(n_strips) if order == "shuffled" else range(n_strips))

    def mark_next():
        first = 64 * pending.pop(0)
        masks[first] = strips.mark(slice(first, min(first + 64, n)), rule, False)[0, 0]

    def fill(*arguments):
        if order == "overlapping" and len(pending) % 3:  # as another thread would
            mark_next()
        n_mirrored.append((arguments[6][0] >= 0).sum())
        fill_strip(*arguments)

    monkeypatch.setattr(pair_strips, "fill_strip", fill)
    while pending:
        mark_next()
    words = np.vstack([masks[first] for first in sorted(masks)])
    near = np.unpackbits(words.view(np.uint8), axis=1, count=n, bitorder="little")
    np.testing.assert_array_equal(near, distances < radii[:, None])
    assert sum(n_mirrored) > 0
    assert sorted(strips.mirror.free) == list(range(len(strips.mirror.tiles)))


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("n", [40, 301])
def test_mean_distance(rng, n, gaps):
    X = np.column_stack([rng.normal(size=(n, 9)), rng.integers(0, 3, (n, 5))])
    X[rng.random(X.shape) < gaps] = np.nan
    space, nominal = space_of(X)
    expected = diffs_and_distances(X, nominal)[1][np.triu_indices(n, 1)].mean()
    found = mean_pair_distance(space, space.pack(np.arange(n), Workers()), Workers())
    assert found == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, np.uint64])
@given(n=EDGES, p=st.integers(1, 35), seed=st.integers(0, 99))
def test_column_ranges_at_every_edge(dtype, n, p, seed):
    rng = np.random.default_rng(seed)
    X = (rng.integers(1, 60, (n, p)) + np.arange(p)).astype(dtype)
    if X.dtype.kind == "f":
        X[1:][rng.random((n - 1, p)) < 0.2] = np.nan
    found = column_ranges(row_major(X, Workers()), Workers())
    expected = np.nanmin(X, axis=0), np.nanmax(X, axis=0), np.isnan(X).sum(axis=0)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("k", [1, 6])
@pytest.mark.parametrize("unit", [1, 700, 1e7])
@pytest.mark.parametrize("fraction", [0, 1e-7])
def test_sparse_counts_tie_and_one_column_may_dwarf_them(k, unit, fraction, rng):
    X, Q = (rng.poisson(0.1, (n, 30)) * 1.0 for n in (700, 90))
    X[::9, 0] *= unit
    Q += fraction * rng.random(Q.shape) * (Q > 0)
    rows, distances = Index(sparse.csr_array(X), Workers(2)).query(sparse.csr_array(Q), k)
    expected = cdist(Q, X)
    np.testing.assert_allclose(distances, np.sort(expected)[:, :k], rtol=1e-11)
    if not fraction:
        np.testing.assert_array_equal(rows, expected.argsort(kind="stable")[:, :k])
