from functools import partial

import numpy as np
from sklearn import feature_selection
from sklearn.datasets import load_breast_cancer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import fastfs

from .base import Workload, agree_to, classes, genotypes, real


def same_columns(ours, theirs, *data):
    return sorted(ours) == sorted(theirs)


def planted(columns, *data):
    return np.count_nonzero(np.asarray(columns) < 5) / 5


def select(X, y, **options):
    return fastfs.SubsetSelector(**options).fit(X, y).subset_


def by_fastcan(X, y, count):
    from fastcan import FastCan

    return FastCan(count, verbose=0).fit(X, y).indices_


def by_sklearn(X, y, estimator, count, direction):
    selector = feature_selection.SequentialFeatureSelector(
        estimator, n_features_to_select=count, direction=direction
    )
    return selector.fit(X, y).get_support(indices=True)


def by_mlxtend(X, y):
    from mlxtend.feature_selection import SequentialFeatureSelector, utilities

    # mlxtend compares versions as text, and so takes 1.10 to be under 1.4.
    utilities.sklearn_version = "1.9"
    return (
        SequentialFeatureSelector(LinearDiscriminantAnalysis(), 8, floating=True).fit(X, y).k_score_
    )


def by_fast_select(X, y, count):
    from fast_select import mRMR

    return mRMR(count, backend="cpu").fit(X, y).top_features_


def count_tables_by_blas(X, y):
    """Only the counting, for the two levels a side that determine each table."""
    for label in (0, 1):
        flags = np.hstack([X[y == label] == level for level in (0, 1)]).astype(np.float32)
        flags.T @ flags


def interacting_genotypes(n, p):
    X, _ = genotypes(n, p)
    return X, (X[:, 0] + X[:, 1] + (np.random.default_rng(1).random(len(X)) < 0.2)) % 2


def fisher(label, data, count, target=None):
    ours, peer = partial(select, n_features_to_select=count), partial(by_fastcan, count=count)
    return Workload(
        f"forward Fisher, {label}", data, ours, planted, "fastcan", peer, same_columns, target
    )


def wrapper(label, estimator, data, count, target=None, direction="forward"):
    return Workload(
        f"{direction} wrapper, {label}",
        data,
        partial(select, n_features_to_select=count, criterion=estimator, search=direction),
        planted,
        "scikit-learn",
        partial(by_sklearn, estimator=estimator, count=count, direction=direction),
        same_columns,
        target,
    )


def mrmr(label, data, count, target=None):
    return Workload(
        f"mRMR, {count} of {label}, three levels",
        data,
        lambda X, y: fastfs.MRMR(count).fit(X, y).get_support(indices=True),
        planted,
        "fast-select",
        partial(by_fast_select, count=count),
        same_columns,
        target,
    )


def pair_scan(n, p, target=None):
    return Workload(
        f"pair scan, {n:,} x {p:,} genotypes",
        partial(interacting_genotypes, n, p),
        lambda X, y: fastfs.PairSelector(2).fit(X, y).pairs_[0],
        lambda pair, X, y: float(pair.tolist() == [0, 1]),
        "counting alone, float32 BLAS",
        count_tables_by_blas,
        lambda pair, _, X, y: pair.tolist() == [0, 1],
        target,
    )


def quantity(n, p):
    X, y = classes(n, p)
    return X, y + X[:, 7] / 2


def alone(name, data, **options):
    return Workload(name, data, partial(select, **options), planted)


WRAPPED = partial(classes, 2000, 40)
WDBC = partial(load_breast_cancer, return_X_y=True)
SEARCHES = ["individual", "backward", "bidirectional", "plus_minus", "floating_forward"]
SEARCHES += ["floating_backward", "annealing", "genetic"]
CRITERIA = [
    "trace_ratio",
    "log_det",
    "r2",
    "bhattacharyya",
    "jeffries_matusita",
    "chernoff",
    "divergence",
]

WORKLOADS = [
    fisher("50 of 5,000 x 2,000", partial(classes, 5000, 2000), 50, 10),
    fisher("20 of 60,001 x 257", partial(classes, 60_001, 257), 20),
    fisher("30 of madelon", partial(real, "madelon"), 30),
    wrapper("5-NN, 10 of 2,000 x 40", KNeighborsClassifier(), WRAPPED, 10, 20),
    wrapper("LDA, 10 of 2,000 x 40", LinearDiscriminantAnalysis(), WRAPPED, 10, 100),
    wrapper("naive Bayes, 6 of 3,001 x 33", GaussianNB(), partial(classes, 3001, 33, 4), 6),
    wrapper("ridge, 6 of 5,003 x 27", Ridge(), partial(quantity, 5003, 27), 6),
    wrapper(
        "5-NN, 12 of 999 x 21",
        KNeighborsClassifier(),
        partial(classes, 999, 21),
        12,
        None,
        "backward",
    ),
    Workload(
        "floating wrapper, LDA, 8 of 2,000 x 40",
        WRAPPED,
        lambda X, y: (
            fastfs.SubsetSelector(
                8, criterion=LinearDiscriminantAnalysis(), search="floating_forward"
            )
            .fit(X, y)
            .score_
        ),
        lambda score, X, y: score,
        "mlxtend",
        by_mlxtend,
    ),
    mrmr("2,000 x 2,000", partial(genotypes, 2000, 2000), 50, 300),
    mrmr("9,001 x 433", partial(genotypes, 9001, 433), 23),
    pair_scan(1600, 5000, 2),
    pair_scan(7001, 1303),
    Workload(
        "fisher_score, 200,000 x 100",
        partial(classes, 200_000, 100),
        lambda X, y: fastfs.fisher_score(X, y) * (len(X) - 2),
        lambda scores, X, y: scores.max(),
        "scikit-learn, `f_classif`",
        lambda X, y: feature_selection.f_classif(X, y)[0],
        agree_to(1e-8),
    ),
    Workload(
        "information_gain, 20,000 x 100",
        partial(classes, 20_000, 100),
        fastfs.information_gain,
        lambda scores, X, y: planted(np.argsort(-scores)[:5]),
        "scikit-learn, `mutual_info_classif`",
        feature_selection.mutual_info_classif,
    ),
    alone(
        "branch and bound, Fisher, 15 of wdbc's 30",
        WDBC,
        n_features_to_select=15,
        search="branch_and_bound",
    ),
    alone("exhaustive, Fisher, 5 of wdbc's 30", WDBC, n_features_to_select=5, search="exhaustive"),
    alone("forward, Fisher, automatic size, 2,000 x 200", partial(classes, 2000, 200)),
    alone(
        "forward, Fisher, 20 of 200 x 50,000",
        partial(classes, 200, 50_000),
        n_features_to_select=20,
    ),
    *(
        alone(
            f"{search}, Fisher, 10 of 2,000 x 200",
            partial(classes, 2000, 200),
            n_features_to_select=10,
            search=search,
        )
        for search in SEARCHES
    ),
    *(
        alone(
            f"forward, {name}, 10 of 2,000 x 200",
            partial(classes, 2000, 200, 3),
            n_features_to_select=10,
            criterion=name,
        )
        for name in CRITERIA
    ),
    alone(
        "forward, shannon, 5 of 2,000 x 200 genotypes",
        partial(genotypes, 2000, 200),
        n_features_to_select=5,
        criterion="shannon",
    ),
    alone(
        "forward, quadratic, 5 of 2,000 x 40",
        WRAPPED,
        n_features_to_select=5,
        criterion="quadratic",
    ),
    Workload(
        "Las Vegas, 2,000 x 40",
        WRAPPED,
        lambda X, y: fastfs.LasVegasWrapper(random_state=0).fit(X, y).subset_,
        planted,
    ),
]
