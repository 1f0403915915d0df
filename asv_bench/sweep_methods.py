"""What the sweep times: each public name, with its best peer or a count of its arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import celer
import fast_select
import numpy as np
from benchmarks.workloads import linear, nonlinear, search
from fastcan import FastCan
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import decomposition, feature_selection, linear_model, manifold, metrics, preprocessing
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import fastfs

EXACT = {"tol": 1e-6, "max_iter": 100_000}


@dataclass(frozen=True)
class Method:
    """``ours`` and ``peer`` take X and y, and give an estimator or a function of X and y.

    ``terms(n, p)`` counts the multiply-adds of a fit that has no peer. The entries that follow a
    fit take ``width`` of them for each cell, or one for each cell and training row if it is None.
    """

    ours: Callable
    peer: Callable | None = None
    growth: str = "linear"
    terms: Callable = lambda n, p: n * p
    width: int | None = 5
    most_columns: int = 20_000
    dense_peer: bool = False  # the peer takes no sparse input, so it is given a dense copy


def made(estimator, *arguments, **options):
    return lambda X, y: estimator(*arguments, **options)


def called(function, **options):
    return lambda X, y: partial(function, **options)


def like(ours, peer, *arguments, **options):
    return made(ours, *arguments, **options), made(peer, *arguments, **options)


def gram(n, p):
    return n * p * min(n, p) / 2


def weak_alpha(X, y, share=0.05):
    return share * abs(X.T @ (y - y.mean())).max() / len(y)


def weak_logistic_alpha(X, y):
    return weak_alpha(X, y == y[0], 0.2)


def l1_logistic(y):
    solver = "liblinear" if len(np.unique(y)) == 2 else "saga"
    return {"solver": solver, "tol": 1e-6, "max_iter": 5000}


def logistic(X, y):
    C = 1 / (len(y) * weak_logistic_alpha(X, y))
    return linear_model.LogisticRegression(C=C, l1_ratio=1, **l1_logistic(y))


def logistic_grid(X, y):
    return weak_logistic_alpha(X, y) * np.geomspace(5, 0.5, 10)


def logistic_cv(X, y):
    Cs = 1 / (0.8 * len(y) * logistic_grid(X, y))
    return linear_model.LogisticRegressionCV(
        Cs=Cs, l1_ratios=[1], scoring="neg_log_loss", **l1_logistic(y)
    )


def path_peer(X, y):
    if X.shape[0] > X.shape[1]:
        return partial(linear_model.lasso_path, eps=0.05, **EXACT)
    return lambda X, y: celer.celer_path(X.astype(float), 1.0 * y, "lasso", eps=0.05, tol=1e-6)


def five_by_lars(X, y):
    linear_model.lars_path(preprocessing.scale(X), y - y.mean(), max_iter=5, method="lasso")


def relief(name, peer_name=None, **options):
    peer = getattr(fast_select, peer_name or name)
    return Method(
        made(getattr(fastfs, name), 5),
        made(peer, 5, backend="cpu", discrete_limit=3, **options),
        "quadratic",
        lambda n, p: n * n * p / 2,
        dense_peer=True,
    )


def refitted(times, peer=fast_select.ReliefF, **options):
    def refit(X, y):
        for _ in range(times):
            peer(5, backend="cpu", discrete_limit=3, **options).fit(X, y)

    return called(refit)


def chosen_in_halves(X, y):
    """Stability selection by hand: four stratified halves, and a count of their choices."""
    X, random, counts = np.asarray(X), np.random.RandomState(0), np.zeros(X.shape[1])
    strata = [np.flatnonzero(y == label) for label in np.unique(y)]
    for _ in range(4):
        rows = np.concatenate([random.permutation(some)[::2] for some in strata])
        relief = fast_select.ReliefF(5, n_neighbors=10, backend="cpu", discrete_limit=3)
        counts[relief.fit(X[rows], y[rows]).top_features_] += 1
    return counts / 4


def random_subsets(X, y):
    X, rng = preprocessing.scale(X), np.random.default_rng(0)
    for _ in range(20):
        columns = rng.permutation(X.shape[1])[: rng.integers(X.shape[1]) + 1]
        cross_val_score(KNeighborsClassifier(), X[:, columns], y)


def mrmr_peer(X, y):
    if X.shape[0] * X.shape[1] ** 2 > 2e7:
        return None  # it scores every pair of columns, which would take too long
    bins = preprocessing.KBinsDiscretizer(encode="ordinal")
    return lambda X, y: search.by_fast_select(bins.fit_transform(X).astype(int), y.astype(int), 5)


def grid_search(X, y):
    steps = make_pipeline(decomposition.PCA(), KNeighborsClassifier())
    GridSearchCV(steps, {"pca__n_components": [1, 2, 5]}, refit=False).fit(X, y)


def from_first_row(function):
    def make(X, y):
        x = X[[0]].toarray()[0] if sparse.issparse(X) else np.asarray(X)[0]
        return lambda X, y: function(x, X)

    return make


def embedded(function):
    def make(X, y):
        Z = fastfs.PCA(2).fit_transform(X)
        return lambda X, y: function(X, Z)

    return make


def mean_distance_between(X, y):
    X = X if sparse.issparse(X) else np.asarray(X)
    for label in np.unique(y):
        metrics.euclidean_distances(X[y == label], X[y >= label]).mean(axis=0)


def subsets(**options):
    return made(fastfs.SubsetSelector, 5, **options)


def manifold_method(ours, peer, **options):
    return Method(ours, peer, "quadratic", lambda n, p: n * n * p / 2, None, **options)


STATISTICS = {
    "point_to_set_distance": Method(
        from_first_row(fastfs.point_to_set_distance),
        from_first_row(lambda x, X: cdist([x], X, "sqeuclidean").mean()),
        dense_peer=True,
    ),
    "within_class_distance": Method(called(fastfs.within_class_distance)),
    "between_class_distance": Method(called(fastfs.between_class_distance)),
    "within_class_distance (Euclidean)": Method(
        called(lambda X, y: fastfs.within_class_distance(X, metric="euclidean")),
        called(lambda X, y: sum(map(np.sum, metrics.pairwise_distances_chunked(X)))),
        "quadratic",
    ),
    "between_class_distance (Euclidean)": Method(
        called(fastfs.between_class_distance, metric="euclidean"),
        called(mean_distance_between),
        "quadratic",
    ),
    **{
        name: Method(ours, called(peer), terms=gram, most_columns=2500, dense_peer=True)
        for name, ours, peer in [
            ("scatter_matrices", called(fastfs.scatter_matrices), linear.scatter_by_np_cov),
            (
                "ClassStats",
                made(fastfs.ClassStats),
                lambda X, y: [np.cov(X[y == c].T) for c in np.unique(y)],
            ),
        ]
    },
    "separability": Method(called(fastfs.separability), terms=gram, most_columns=2500),
    "fisher_score": Method(called(fastfs.fisher_score), called(feature_selection.f_classif)),
    "information_gain": Method(
        called(fastfs.information_gain), called(feature_selection.mutual_info_classif)
    ),
    "hughes_accuracy": Method(
        called(lambda X, y: fastfs.hughes_accuracy(2 + np.arange(X.shape[1]), len(y))),
        terms=lambda n, p: 160 * n * np.log(p + 1),
    ),
}
SELECTORS = {
    "Relief": relief("Relief", "ReliefF", n_neighbors=1),
    "ReliefF": relief("ReliefF", n_neighbors=10),
    "SURF": relief("SURF"),
    "MultiSURF": relief("MultiSURF"),
    "TuRF": Method(
        made(fastfs.TuRF, n_features_to_select=5),
        lambda X, y: fast_select.TuRF(
            fast_select.ReliefF(1, n_neighbors=10, backend="cpu", discrete_limit=3), 5, 0.5
        ),
        "quadratic",
        lambda n, p: n * n * p,
        dense_peer=True,
    ),
    "MRMR": Method(made(fastfs.MRMR, 5), mrmr_peer, dense_peer=True),
    "PairSelector": Method(made(fastfs.PairSelector, 2), terms=lambda n, p: n * p * p / 8),
    "SubsetSelector": Method(subsets(), made(FastCan, 5, verbose=0), dense_peer=True),
    "SubsetSelector (5-NN)": Method(
        made(fastfs.SubsetSelector, 2, criterion=KNeighborsClassifier()),
        made(
            feature_selection.SequentialFeatureSelector,
            KNeighborsClassifier(),
            n_features_to_select=2,
        ),
        "quadratic",
        most_columns=3000,
    ),
    "SubsetSelector (automatic size)": Method(made(fastfs.SubsetSelector), terms=gram),
    **{
        f"SubsetSelector ({name})": Method(subsets(criterion=name), terms=lambda n, p: 5 * n * p)
        for name in search.CRITERIA
    },
    **{
        f"SubsetSelector ({name})": Method(
            made(fastfs.SubsetSelector, 2, criterion=name),
            growth="quadratic",
            terms=lambda n, p: 1.5 * n * n * p,
            most_columns=325,
        )
        for name in ["shannon", "quadratic"]
    },
    **{
        f"SubsetSelector ({name})": Method(subsets(search=name), terms=gram, most_columns=500)
        for name in search.SEARCHES
    },
    **{
        f"SubsetSelector ({name})": Method(
            made(fastfs.SubsetSelector, 3, search=name),
            growth="quadratic",
            terms=lambda n, p: gram(n, p) + 2 * p**3,
            most_columns=60,
        )
        for name in ["exhaustive", "branch_and_bound"]
    },
    "LasVegasWrapper": Method(
        made(fastfs.LasVegasWrapper, max_evaluations=20, random_state=0),
        called(random_subsets),
        "quadratic",
        dense_peer=True,
    ),
    "LassoSelector": Method(made(fastfs.LassoSelector, 5), terms=lambda n, p: 20 * n * p),
    "LassoSelector (quantity)": Method(
        made(fastfs.LassoSelector, 5, task="regression"), called(five_by_lars), dense_peer=True
    ),
    "StabilitySelector": Method(
        made(fastfs.StabilitySelector, n_subsamples=6, random_state=0),
        growth="quadratic",
        terms=lambda n, p: 200 * n * p,
    ),
    "StabilitySelector (ReliefF)": Method(
        made(fastfs.StabilitySelector, fastfs.ReliefF(5), n_subsamples=4, random_state=0),
        called(chosen_in_halves),
        "quadratic",
        dense_peer=True,
    ),
}
MODELS = {
    "Lasso": Method(
        lambda X, y: fastfs.Lasso(weak_alpha(X, y)),
        lambda X, y: linear_model.Lasso(weak_alpha(X, y), **EXACT),
    ),
    "LassoCV": Method(*like(fastfs.LassoCV, linear_model.LassoCV, eps=0.05, **EXACT)),
    "lasso_path": Method(called(fastfs.lasso_path, eps=0.05, fit_intercept=False), path_peer),
    "LogisticLasso": Method(lambda X, y: fastfs.LogisticLasso(weak_logistic_alpha(X, y)), logistic),
    "LogisticLassoCV": Method(
        lambda X, y: fastfs.LogisticLassoCV(logistic_grid(X, y)), logistic_cv
    ),
    "Ridge": Method(*like(fastfs.Ridge, linear_model.Ridge, tol=1e-9)),
    "RidgeCV": Method(*like(fastfs.RidgeCV, linear_model.RidgeCV)),
}
EXTRACTORS = {
    "PCA": Method(*like(fastfs.PCA, decomposition.PCA, 5)),
    "LDA": Method(
        made(fastfs.LDA),
        lambda X, y: LinearDiscriminantAnalysis("eigen" if len(y) > 10 * X.shape[1] else "svd"),
        dense_peer=True,
    ),
    "KarhunenLoeve": Method(*like(fastfs.KarhunenLoeve, decomposition.TruncatedSVD, 5)),
    "ClusteringTransform": Method(
        made(fastfs.ClusteringTransform), made(preprocessing.StandardScaler), dense_peer=True
    ),
    "KernelPCA": manifold_method(*like(fastfs.KernelPCA, decomposition.KernelPCA, 3, kernel="rbf")),
    "ClassicalMDS": Method(
        *like(fastfs.ClassicalMDS, manifold.ClassicalMDS), "quadratic", width=2, dense_peer=True
    ),
    "MDS": manifold_method(
        made(fastfs.MDS), made(manifold.MDS, init="classical_mds", n_init=1), dense_peer=True
    ),
    "Isomap": manifold_method(*like(fastfs.Isomap, manifold.Isomap, n_neighbors=10)),
    "LLE": manifold_method(
        *like(fastfs.LLE, manifold.LocallyLinearEmbedding, n_neighbors=10), dense_peer=True
    ),
    "LaplacianEigenmaps": manifold_method(
        made(fastfs.LaplacianEigenmaps), made(manifold.SpectralEmbedding, n_neighbors=11)
    ),
    "SOM": Method(
        made(fastfs.SOM, (20, 20), n_epochs=10),
        called(nonlinear.by_python_som),
        "quadratic",
        width=400,
        dense_peer=True,
    ),
    "GTM": Method(
        made(fastfs.GTM, (16, 16), basis_shape=(4, 4), max_iter=50, tol=0),
        called(lambda X, y: nonlinear.by_ugtm(np.asarray(X, float), y)),
        "quadratic",
        width=256,
        dense_peer=True,
    ),
    "PrincipalCurve": Method(
        made(fastfs.PrincipalCurve),
        called(nonlinear.by_princurve),
        "quadratic",
        width=100,
        dense_peer=True,
    ),
}
EVALUATION = {
    "dimension_curve": Method(
        called(partial(fastfs.dimension_curve, fastfs.PCA()), sizes=[1, 2, 5], nested=False),
        called(grid_search),
        "quadratic",
    ),
    "permutation_test (ReliefF)": Method(
        called(partial(fastfs.permutation_test, fastfs.ReliefF()), n_permutations=9),
        refitted(10, n_neighbors=10),
        "quadratic",
        dense_peer=True,
    ),
    "permutation_test (MultiSURF)": Method(
        called(partial(fastfs.permutation_test, fastfs.MultiSURF()), n_permutations=9),
        refitted(10, fast_select.MultiSURF),
        "quadratic",
        dense_peer=True,
    ),
    "embedding_quality": Method(
        embedded(fastfs.embedding_quality), embedded(manifold.trustworthiness), "quadratic"
    ),
}
METHODS = STATISTICS | SELECTORS | MODELS | EXTRACTORS | EVALUATION
