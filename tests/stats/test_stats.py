import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist, pdist

from fastfs import (
    ClassStats,
    between_class_distance,
    point_to_set_distance,
    scatter_matrices,
    within_class_distance,
)
from fastfs._core.threads import Workers
from fastfs._engines import moments
from fastfs._engines.pair_space import euclidean_space
from fastfs._engines.pair_sums import sum_distances
from tests.reference.criteria import scatter

FORMS = [np.asarray, np.asfortranarray, sparse.csr_array]
KINDS = ["per_class", "pooled", "diagonal"]


@pytest.mark.parametrize("form", FORMS)
@given(
    st.sampled_from([5, 63, 64, 65, 700]),
    st.sampled_from([1, 3, 4, 15, 16, 17, 33, 330]),
    st.integers(0, 99),
)
def test_scatter_follows_its_equations(form, n, p, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(3, 1, (n, p)), rng.integers(0, 3, n)
    found, (within, between) = scatter_matrices(form(X), y), scatter(X, y)
    assert_allclose(found.within, within, atol=1e-12)
    assert_allclose(found.between, between, atol=1e-12)
    assert all((matrix == matrix.T).all() for matrix in found)
    assert_allclose(found.total, np.atleast_2d(np.cov(X.T, bias=True)), atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_weights_chunks_and_merges_equal_one_fit(form, kind, rng, monkeypatch):
    X, weights = rng.poisson(1, (300, 7)) * 1.5, rng.integers(0, 4, 300)
    y = np.repeat(["c", "a", "b"], 100)
    whole = ClassStats(kind).fit(np.repeat(X, weights, axis=0), np.repeat(y, weights))
    monkeypatch.setattr(moments, "_TASK_CELLS", 200)
    chunks = [
        (form(X[rows]), y[rows], weights[rows]) for rows in np.split(np.arange(300), [30, 250])
    ]
    streamed, parts = ClassStats(kind), [ClassStats(kind).fit(*chunk) for chunk in chunks]
    for chunk in chunks:
        streamed.partial_fit(*chunk)
    for found in (
        streamed,
        parts[2].merge(parts[0]).merge(parts[1]),
        ClassStats(kind).fit(form(X), y, weights),
    ):
        assert found.classes_.tolist() == ["a", "b", "c"]
        for name in ["counts_", "means_", "within_", "between_"] + ["covariances_"] * (
            kind != "pooled"
        ):
            assert_allclose(getattr(found, name), getattr(whole, name), atol=1e-12)
    assert parts[0].classes_.tolist() == ["c"]


def test_class_covariances_are_unbiased(rng):
    X = rng.normal(size=(21, 3))
    assert_allclose(
        ClassStats().fit(X, [0] * 20 + [1]).covariances_, [np.cov(X[:20].T), np.zeros((3, 3))]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_an_offset_changes_nothing(kind, rng):
    X, y = rng.integers(0, 64, (5000, 6)) / 8, rng.integers(0, 3, 5000)
    assert_allclose(
        ClassStats(kind).fit(X + 1e9, y).within_, ClassStats(kind).fit(X, y).within_, atol=1e-9
    )


def test_memory_for_the_moments_does_not_grow_with_n(rng):
    def peak(n):
        X = rng.random((n, 30), np.float32)
        tracemalloc.start()
        ClassStats(n_jobs=1).fit(X)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(10)
    assert peak(1_000_000) < 1.2 * peak(100_000)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean", "manhattan"])
def test_class_distances(form, metric, rng):
    X = rng.normal(size=(211, 9)) * (rng.random((211, 9)) < 0.6)
    y = np.append(rng.integers(0, 2, 210), 2)
    name, parts = metric.replace("manhattan", "cityblock"), [X[y == c] for c in range(3)]
    expected = np.array([[cdist(a, b, name).mean() for b in parts] for a in parts])
    np.fill_diagonal(expected, [pdist(parts[0], name).mean(), pdist(parts[1], name).mean(), 0])
    assert_allclose(between_class_distance(form(X), y, metric), expected, rtol=1e-6)
    assert_allclose(within_class_distance(form(X), y, metric), expected.diagonal(), rtol=1e-6)
    assert within_class_distance(form(X), metric=metric) == pytest.approx(pdist(X, name).mean())


def test_within_class_distance_is_twice_the_trace_by_the_pair_kernel(rng):
    X = rng.normal(size=(1000, 23))
    space, unit = euclidean_space(X, Workers())
    rows = space.pack(np.arange(1000), Workers())
    by_pairs = unit**2 * sum_distances(rows, False, space.pair_cost, Workers()).item() / (500 * 999)
    assert by_pairs == pytest.approx(2 * np.cov(X.T).trace()) == within_class_distance(X)


@pytest.mark.parametrize(
    ("metric", "mean"), [("sqeuclidean", 14 / 3), ("euclidean", 2), ("manhattan", 2)]
)
def test_distances_do_not_cancel(metric, mean):
    assert within_class_distance(
        np.float32([[20000], [20001], [20003]]), metric=metric
    ) == pytest.approx(mean)
    far_apart = np.array([[0], [1], [3], [1e9], [1e9 + 1], [1e9 + 3]])
    assert_allclose(within_class_distance(far_apart, [0, 0, 0, 1, 1, 1], metric), mean, rtol=1e-6)


def test_point_to_set(rng):
    queries, points = rng.normal(size=(4, 5)), rng.normal(size=(30, 5))
    expected = np.sqrt(cdist(queries, points, "sqeuclidean").mean(axis=1))
    assert_allclose(point_to_set_distance(queries, points), expected)
    assert_allclose(
        point_to_set_distance(sparse.csr_array(queries), sparse.csr_array(points)), expected
    )
    assert point_to_set_distance([0, 0], [3, 4]) == 5


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n", "p", "n_classes"), [(333, 7, 101), (700, 3, 5), (90, 600, 7)])
@pytest.mark.parametrize("gap", [0, 1e6])
def test_distances_between_many_classes_and_tight_far_ones(form, n, p, n_classes, gap, rng):
    y = rng.permutation(n) % n_classes
    X = rng.normal(size=(n, p)) + gap * (y % 3)[:, None]
    belongs, sizes = np.eye(n_classes)[y], np.bincount(y)
    expected = belongs.T @ cdist(X, X) @ belongs / (np.outer(sizes, sizes) - np.diag(sizes))
    assert_allclose(between_class_distance(form(X), y, "euclidean"), expected, rtol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, np.int16])
@given(st.integers(1, 9) | st.integers(1990, 2050), st.integers(1, 35))
def test_one_point_to_a_set_at_every_edge(form, n, p):
    points = np.random.default_rng(p).integers(-999, 999, (n + 1, p)) * 1.0
    expected = np.sqrt(cdist(points[:1], points[1:], "sqeuclidean").mean())
    assert point_to_set_distance(form(points[0]), form(points[1:])) == pytest.approx(expected)
    thinned = (points[1:] + 1e6) * (points[1:] > -900)
    for compressed in sparse.csr_array(thinned), sparse.csc_matrix(thinned):
        expected = np.sqrt(cdist(points[:1] + 1e6, thinned, "sqeuclidean").mean())
        assert point_to_set_distance(points[0] + 1e6, compressed) == pytest.approx(expected, 1e-12)
    points[n, p // 2] = np.nan
    with pytest.raises(ValueError, match=f"missing values .* column {p // 2}"):
        point_to_set_distance(points[0], points[1:])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("n", "p", "n_classes"), [(24, 211, 3), (90, 731, 9), (900, 260, 7), (400, 1031, 2)]
)
def test_weighted_matrices_of_short_and_of_many_classes(form, n, p, n_classes, rng):
    X, y = rng.integers(0, 64, (n, p)) / 8, rng.permutation(n) % n_classes
    X[:, 5], weights = 0.1, rng.integers(0, 4, n)
    weights[np.unique(y, return_index=True)[1]] = 2
    expected = np.array([np.cov(X[y == c].T, fweights=weights[y == c]) for c in range(n_classes)])
    stats = ClassStats().fit(form(X + 1e9), y, weights)
    assert_allclose(stats.covariances_, expected, atol=1e-11)
    assert not stats.covariances_[:, 5].any()
    assert (stats.covariances_ == stats.covariances_.mT).all()
    assert (stats.total_ == stats.total_.T).all()
    pooled = scatter_matrices(form(X + 1e9), y, sample_weight=weights).within
    assert_allclose(
        pooled, np.tensordot(stats.counts_ - 1, expected, 1) / weights.sum(), atol=1e-11
    )
