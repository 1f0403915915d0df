import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from sklearn.neighbors import kneighbors_graph

from fastfs._core.threads import Workers
from fastfs._engines.geodesics import shortest_paths


def assert_as_scipy(graph, sources=None):
    graph = sparse.csr_array(graph.maximum(graph.T))
    found = shortest_paths(graph, sources, Workers())
    assert_allclose(found, dijkstra(graph, indices=sources), rtol=1e-12)


@given(
    n=st.sampled_from([1, 2, 6, 7, 31, 32, 33, 63, 65, 97, 130, 385]),
    degree=st.sampled_from([0, 0.5, 2, 9]),
    share=st.sampled_from([None, 0.1, 0.7]),
    seed=st.integers(0, 999),
)
def test_any_graph_whole_or_in_pieces(n, degree, share, seed):
    rng = np.random.default_rng(seed)
    graph = sparse.random_array((n, n), density=min(degree / n, 1), rng=rng, format="csr")
    assert_as_scipy(
        graph**4 if seed % 2 else graph, share and rng.permutation(n)[: 1 + int(share * n)]
    )


@pytest.mark.parametrize("sources", [None, np.arange(1199, 0, -4)])
@pytest.mark.parametrize("shape", ["grid", "ring", "cloud"])
def test_neighbour_graphs_wider_than_the_first_reach(shape, sources, rng):
    angles = np.linspace(0, 2 * np.pi, 1200, endpoint=False)
    X = {
        "grid": np.indices((30, 40)).reshape(2, -1).T,
        "ring": np.column_stack([np.cos(angles), np.sin(angles)]),
        "cloud": rng.normal(size=(1200, 30)),
    }[shape]
    assert_as_scipy(kneighbors_graph(X, 4, mode="distance"), sources)
