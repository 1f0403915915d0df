"""Time each entry of each estimator on each form of input, and rank by the ratio to scikit-learn.

Usage: python asv_bench/sweep.py [part of a case's name] ...
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from benchmarks.workloads.base import classes
from compare import duration
from scipy import sparse
from sklearn import decomposition, discriminant_analysis, feature_selection, linear_model, manifold

import fastfs

ENTRIES = ["transform", "inverse_transform", "predict", "predict_proba"]
LDA = discriminant_analysis.LinearDiscriminantAnalysis
EXACT = {"tol": 1e-6, "max_iter": 100_000}


def logistic_peer(X, y):
    solver = "liblinear" if y.max() == 1 else "saga"
    return linear_model.LogisticRegression(C=100 / len(y), l1_ratio=1, solver=solver, tol=1e-6)


def best_five(score):
    return lambda *data: feature_selection.SelectKBest(score, k=5)


def made(estimator, *arguments, **options):
    return lambda *data: estimator(*arguments, **options)


LINEAR = {
    "PCA": (made(fastfs.PCA, 5), made(decomposition.PCA, 5)),
    "LDA": (made(fastfs.LDA), lambda X, y: LDA("eigen" if len(y) > X.shape[1] else "svd")),
    "Lasso": (made(fastfs.Lasso, 0.01), made(linear_model.Lasso, 0.01, **EXACT)),
    "LassoCV": (made(fastfs.LassoCV, eps=0.05), made(linear_model.LassoCV, eps=0.05, **EXACT)),
    "LogisticLasso": (made(fastfs.LogisticLasso, 0.01), logistic_peer),
    "Ridge": (made(fastfs.Ridge), made(linear_model.Ridge, tol=1e-9)),
    "RidgeCV": (made(fastfs.RidgeCV), made(linear_model.RidgeCV)),
    "fisher_score": (best_five(fastfs.fisher_score), best_five(feature_selection.f_classif)),
}
QUADRATIC = {
    "KernelPCA": tuple(
        made(c, 3, kernel="rbf") for c in (fastfs.KernelPCA, decomposition.KernelPCA)
    ),
    "Isomap": (made(fastfs.Isomap), made(manifold.Isomap, n_neighbors=10)),
    "LLE": (made(fastfs.LLE), made(manifold.LocallyLinearEmbedding, n_neighbors=10)),
    "eigenmaps": (
        made(fastfs.LaplacianEigenmaps),
        made(manifold.SpectralEmbedding, n_neighbors=11),
    ),
    "ClassicalMDS": (made(fastfs.ClassicalMDS), made(manifold.ClassicalMDS)),
}


def forms(n, p, wide):
    X, y = classes(n, p)
    thinned = X * (np.random.default_rng(1).random(X.shape) < 0.1)
    yield "tiny", classes(83, 13)
    yield "tall", (X, y)
    yield "wide", classes(*wide)
    yield "float32", (X.astype(np.float32), y)
    yield "Fortran", (np.asfortranarray(X), y)
    yield "integer", ((10 * X).astype(np.int16), y)
    yield "frame", (pd.DataFrame(X).add_prefix("x"), y)
    yield "sparse", (sparse.csr_array(thinned), y)
    yield "many classes", classes(n // 4, p, 19)
    yield "imbalanced", (X, (X[:, 0] + X[:, -1] > 3).astype(int))


def race(*calls):
    """The best time of each call, and the cores it kept busy, over alternating rounds."""
    best = [(np.inf, 0)] * len(calls)
    for _ in range(2):
        for place, call in enumerate(calls):
            time.sleep(0.1)  # the last call's threads spin for a while
            end = time.perf_counter() + 0.15
            while (began := time.perf_counter()) < end:
                used = time.process_time()
                call()
                took = time.perf_counter() - began
                best[place] = min(best[place], (took, (time.process_time() - used) / took))
    return best


def cases(patterns):
    families = (LINEAR, (30_011, 173, (307, 9001))), (QUADRATIC, (1511, 37, (307, 3001)))
    for pairs, shapes in families:
        for form, (X, y) in forms(*shapes):
            for name, makers in pairs.items():
                label = f"{name}, {form}"
                if patterns and not any(pattern in label for pattern in patterns):
                    continue
                try:
                    models = [make(X, y).fit(X, y) for make in makers]
                except TypeError:  # one of them takes no sparse input
                    continue
                yield f"{label}, fit", [partial(model.fit, X, y) for model in models]
                for entry in ENTRIES:
                    # SelectKBest's other entries are scikit-learn's on both sides.
                    if name != "fisher_score" and entries_work(models, entry):
                        given = models[0].transform(X) if entry == "inverse_transform" else X
                        yield (
                            f"{label}, {entry}",
                            [partial(getattr(m, entry), given) for m in models],
                        )


def entries_work(models, entry):
    needs_refit = entry == "inverse_transform" and hasattr(models[1], "fit_inverse_transform")
    return not needs_refit and all(hasattr(model, entry) for model in models)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = []
    for label, calls in cases(sys.argv[1:]):
        (ours, cores), (theirs, _) = race(*calls)
        rows.append((theirs / ours, label, ours, cores))
    print(f"{len(rows)} cases, with a median ratio of {np.median([r[0] for r in rows]):.1f}.\n")
    print("| Case | Our time | Cores busy | Ratio |\n" + "|---" * 4 + "|")
    for ratio, label, ours, cores in sorted(rows):
        print(f"| {label} | {duration(ours)} | {cores:.1f} | {ratio:.2f}x |")
