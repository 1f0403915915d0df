"""Embeddings of rows in odd units, with near copies or with a far outlier."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_iris, load_wine

from fastfs import MDS, PCA, KernelPCA

IRIS = load_iris().data


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_the_linear_preimage_is_that_of_pca(unit):
    X = IRIS * unit
    found, expected = (m.inverse_transform(m.fit_transform(X)) for m in (KernelPCA(2), PCA(2)))
    assert_allclose(found, expected, rtol=0, atol=1e-7 * unit)


def test_a_huge_polynomial_kernel_has_a_preimage_better_than_the_mean():
    X, model = load_wine().data, KernelPCA(2, kernel="poly")
    assert (
        np.sum((model.inverse_transform(model.fit_transform(X)) - X) ** 2) < len(X) * X.var(0).sum()
    )


def test_sammon_takes_copies_but_for_rounding_as_copies():
    exact, rounded = (MDS(stress="sammon").fit(np.vstack([IRIS, A])) for A in (IRIS, IRIS / 3 * 3))
    assert rounded.stress_ == pytest.approx(exact.stress_)


def test_nonmetric_scaling_stops_before_an_outlier_shrinks_the_rest_to_a_point():
    X = IRIS.copy()
    X[0, 0] = 51
    with pytest.warns(UserWarning, match="shrinking"):
        distances = pdist(MDS(stress="nonmetric").fit_transform(X)[1:])
    assert distances.mean() > 1e-3 * pdist(X).max()
    assert stats.spearmanr(distances, pdist(X[1:]))[0] > 0.99


@pytest.mark.filterwarnings("ignore:Nonmetric MDS stopped")
def test_nonmetric_scaling_recovers_far_clusters_from_their_order(rng):
    distances = pdist(rng.normal(size=(90, 2)) + np.tile([[0, 0], [30, 0], [10, 25]], (30, 1)))
    model = MDS(stress="nonmetric", metric="precomputed").fit(squareform(np.log1p(distances)))
    within = distances < 10
    assert stats.spearmanr(pdist(model.embedding_)[within], distances[within])[0] > 0.99
