from functools import partial

import numpy as np
from scipy import sparse
from sklearn import decomposition, discriminant_analysis, metrics

import fastfs

from .base import Workload, agree_to, classes, real

TALL = partial(classes, 500_000, 100, 5)


def mean_distance_in_chunks(X, y):
    total = sum(chunk.sum() for chunk in metrics.pairwise_distances_chunked(X))
    return total / (len(X) * (len(X) - 1))


def scatter_by_np_cov(X, y):
    return sum(np.mean(y == c) * np.cov(X[y == c].T, bias=True) for c in np.unique(y))


def lda(label, data, target=None, **options):
    return Workload(
        f"LDA, {label}",
        data,
        lambda X, y: fastfs.LDA().fit(X, y),
        lambda model, X, y: model.score(X[:20_000], y[:20_000]),
        f"scikit-learn, {options['solver']}" + (", shrunk" if "shrinkage" in options else ""),
        lambda X, y: discriminant_analysis.LinearDiscriminantAnalysis(**options).fit(X, y),
        target=target,
    )


def pca(label, data, target=None, k=10):
    return Workload(
        f"PCA, {label}",
        data,
        lambda X, y: fastfs.PCA(k).fit(X),
        lambda model, X, y: model.explained_variance_ratio_.sum(),
        "scikit-learn",
        lambda X, y: decomposition.PCA(k, random_state=0).fit(X),
        target=target,
    )


def pca_transform(label, data, k):
    def fitted():
        X, _ = data()
        return X, fastfs.PCA(k).fit(X), decomposition.PCA(k).fit(X)

    return Workload(
        f"PCA transform, {label}",
        fitted,
        lambda X, ours, theirs: ours.transform(X),
        lambda Z, *data: Z.var(),
        "scikit-learn",
        lambda X, ours, theirs: theirs.transform(X),
        agree_to(1e-8),
    )


def low_rank(n, p):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(n, 40)) / np.arange(1, 41) @ rng.normal(size=(40, p))
    return signal + 0.3 * rng.normal(size=(n, p)), None


def few_factors():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(1103, 7)) @ rng.normal(size=(7, 6007))
    return signal + 0.3 * rng.normal(size=signal.shape), None


def with_incomes():
    X, _ = low_rank(20_011, 301)
    X[:, 7] = np.random.default_rng(1).lognormal(11, 1, len(X))
    return X, None


def changed(data, change):
    X, y = data()
    return change(X), y


def pair_distance(label, data, target=None):
    return Workload(
        f"mean Euclidean pair distance, {label}",
        data,
        lambda X, y: np.float64(fastfs.within_class_distance(X, metric="euclidean")),
        lambda mean, X, y: mean,
        "scikit-learn, chunked",
        mean_distance_in_chunks,
        agree_to(1e-6),
        target,
    )


def scatter(label, data, target=None):
    return Workload(
        f"scatter matrices, {label}",
        data,
        lambda X, y: fastfs.scatter_matrices(X, y).within,
        lambda within, X, y: within.trace(),
        "`np.cov` per class",
        scatter_by_np_cov,
        agree_to(1e-10),
        target,
    )


WORKLOADS = [
    pair_distance("20,000 x 50", partial(classes, 20_000, 50), 4),
    pair_distance("7,013 x 411", partial(classes, 7013, 411)),
    scatter("500,000 x 100", TALL, 3),
    scatter("90,001 x 347, 13 classes", partial(classes, 90_001, 347, 13)),
    lda("500,000 x 100", TALL, 8, solver="lsqr"),
    lda("40,003 x 517, 9 classes", partial(classes, 40_003, 517, 9), solver="lsqr"),
    lda("Prostate_GE", partial(real, "Prostate_GE"), solver="svd"),
    lda("ORL", partial(real, "ORL"), solver="lsqr", shrinkage="auto"),
    lda("100 x 20", partial(classes, 100, 20), solver="lsqr"),
    pca("500,000 x 100", TALL, 1.5),
    pca("500,000 x 100, Fortran order", partial(changed, TALL, np.asfortranarray)),
    pca("500,000 x 100, float32", partial(changed, TALL, np.float32)),
    pca("30,011 x 769, float32", partial(changed, partial(low_rank, 30_011, 769), np.float32)),
    pca("701 x 619, noise", partial(classes, 701, 619), k=5),
    pca("2,707 x 2,003, noise, 2 components", partial(classes, 2707, 2003), k=2),
    pca("2,707 x 2,003, noise, 50 components", partial(classes, 2707, 2003), k=50),
    pca("2,000 x 20,000, noise", partial(classes, 2000, 20_000), 2),
    pca("2,000 x 20,000, low rank", partial(low_rank, 2000, 20_000), 2),
    pca("9,001 x 5,003, low rank", partial(low_rank, 9001, 5003)),
    pca("1,103 x 6,007, more components than factors", few_factors, k=25),
    pca("20,011 x 301, one column in large units", with_incomes),
    pca("COIL20", partial(real, "COIL20")),
    pca("BASEHOCK, sparse", partial(changed, partial(real, "BASEHOCK"), sparse.csr_array)),
    pca(
        "PCMAC, sparse, 50 components",
        partial(changed, partial(real, "PCMAC"), sparse.csr_array),
        k=50,
    ),
    pca("100 x 20", partial(classes, 100, 20)),
    pca_transform("500,000 x 100", TALL, 10),
    pca_transform("20,011 x 401, 300 components", partial(classes, 20_011, 401), 300),
]
