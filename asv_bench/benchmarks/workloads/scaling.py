import tempfile
from functools import partial

import numpy as np
from sklearn.decomposition import IncrementalPCA

import fastfs

from .base import Workload, agree_to, classes

TALL = partial(classes, 2_000_000, 100, 5, dtype=np.float32)


def mapped(data=TALL):
    X, y = data()
    with tempfile.TemporaryFile() as file:
        on_disk = np.memmap(file, X.dtype, "w+", shape=X.shape)
    on_disk[:] = X
    return on_disk, y


def chunked():
    import dask.array

    X, _ = TALL()
    return dask.array.from_array(X, (250_000, -1), name=False).persist(), X


def incrementally(X, y):
    return IncrementalPCA(10, batch_size=5000).fit(X).explained_variance_


def by_dask_ml(lazy, X):
    from dask_ml.decomposition import PCA

    return PCA(10).fit(lazy).explained_variance_


def pca(name, data, peer_name, peer, target, agree=None):
    def ours(X, _):
        return fastfs.PCA(10).fit(X).explained_variance_

    return Workload(
        name, data, ours, lambda variances, *data: variances.sum(), peer_name, peer, agree, target
    )


WORKLOADS = [
    pca(
        "PCA, 2,000,000 x 100 float32, memory-mapped",
        mapped,
        "`IncrementalPCA`",
        incrementally,
        5,
    ),
    pca(
        "PCA, 130,003 x 331, memory-mapped",
        partial(mapped, partial(classes, 130_003, 331)),
        "`IncrementalPCA`",
        incrementally,
        None,
    ),
    pca("PCA, the same in 8 Dask chunks", chunked, "dask-ml", by_dask_ml, 2),
    pca(
        "PCA, Dask beside memory",
        chunked,
        "fastfs, in memory",
        lambda lazy, X: fastfs.PCA(10).fit(X).explained_variance_,
        1 / 1.5,
        agree_to(1e-9),
    ),
]
