"""Each path is compared at a duality gap of 1e-6 |y|^2 / n, recomputed here from its weights."""

from functools import partial

import numpy as np
from scipy import sparse, special
from sklearn import linear_model, model_selection

import fastfs

from .base import Workload, agree_to, classes, real


def respond(X, n_used, rng):
    w = np.zeros(X.shape[1])
    w[rng.choice(len(w), n_used, replace=False)] = rng.normal(size=n_used)
    signal = X @ w
    y = signal + signal.std() / 3 * rng.normal(size=len(signal))
    return X, y - y.mean()


def correlated(n, p, order="F", dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(p, n))
    for j in range(1, p):
        X[j] = 0.6 * X[j - 1] + 0.8 * X[j]
    X, y = respond(X.T - X.mean(axis=1), min(50, p // 4), rng)
    return X.astype(dtype, order=order), y.astype(dtype)


def scattered(n, p, density=0.002):
    rng = np.random.default_rng(0)
    X = sparse.random_array(
        (n, p), density=density, format="csc", random_state=rng, data_sampler=rng.standard_normal
    )
    return respond(sparse.csc_matrix(X), 200, rng)


def labelled(data):
    X, y = data()
    return X, (y > y.mean()).astype(int)


def standard(name):
    X, y = real(name)
    return np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0)), y - y.mean()


def text(name):
    X, y = real(name)
    return sparse.csc_matrix(np.log1p(X)), y - y.mean()


def with_grid(data, count, logistic=False, eps=0.01):
    X, y = data()
    pull = abs(X.T @ (y - 0.5 * logistic)).max() / len(y)
    return X, y, pull * np.geomspace(1, eps, count)


def squared_gaps(coefs, X, y, alphas):
    """In units of |y|^2 / n."""
    R = y[:, None] - X @ coefs.astype(float)
    s = np.minimum(1, len(y) * alphas / abs(X.T @ R).max(axis=0))
    gaps = (
        (1 + s * s) * (R * R).sum(axis=0) / 2
        - s * (y @ R)
        + len(y) * alphas * abs(coefs).sum(axis=0)
    )
    return gaps / (y @ y)


def logistic_gaps(coefs, X, y, alphas):
    scores = X @ coefs
    R = y[:, None] - special.expit(scores)
    Q = y[:, None] - R * np.minimum(1, len(y) * alphas / abs(X.T @ R).max(axis=0))
    primal = (np.logaddexp(0, scores) - y[:, None] * scores).mean(axis=0) + alphas * abs(coefs).sum(
        axis=0
    )
    return primal - (special.entr(Q) + special.entr(1 - Q)).mean(axis=0)


def by_celer(X, y, alphas):
    from celer import celer_path

    return celer_path(X, y, "lasso", alphas=alphas, tol=1e-6, prune=True)[1]


def by_celer_logistic(X, y, alphas):
    from celer import celer_path

    return celer_path(X, 2.0 * y - 1, "logreg", alphas=alphas * len(y), tol=1e-6)[1]


def by_sklearn(X, y, alphas):
    return linear_model.lasso_path(X, y, alphas=alphas, tol=1e-6, max_iter=100_000)[1]


def path(label, data, peer_name, peer, target=None, loss="squared", eps=0.01):
    gaps, logistic = (squared_gaps, False) if loss == "squared" else (logistic_gaps, True)
    return Workload(
        f"{'logistic ' * logistic}LASSO path, {label}",
        partial(with_grid, data, 50 if logistic else 100, logistic, eps),
        lambda X, y, alphas: fastfs.lasso_path(X, y, alphas, loss=loss, fit_intercept=False).coefs,
        lambda *answer: -np.log10(max(gaps(*answer).max(), 1e-16)),
        peer_name,
        peer,
        lambda ours, theirs, *data: gaps(ours, *data).max() <= 1.001e-6,
        target,
    )


def objective(model, X, y, alphas):
    residuals = y - model.predict(X)
    return -(residuals @ residuals / (2 * len(y)) + model.alpha * abs(model.coef_).sum())


def elastic_net(label, data, l1_ratio):
    def lowest(model):
        return lambda X, y, alphas: model(alphas[-1] / l1_ratio, l1_ratio=l1_ratio).fit(X, y)

    def quality(model, X, y, alphas):
        w = model.coef_
        change = model.alpha * (1 - l1_ratio) * (abs(w).sum() - w @ w / 2)
        return objective(model, X, y, alphas) + change

    return Workload(
        f"elastic net, {label}, l1 ratio {l1_ratio}",
        partial(with_grid, data, 100),
        lowest(fastfs.Lasso),
        quality,
        "scikit-learn",
        lowest(partial(linear_model.ElasticNet, tol=1e-6, max_iter=100_000)),
    )


def single(label, data):
    return Workload(
        f"Lasso, {label}",
        partial(with_grid, data, 100),
        lambda X, y, alphas: fastfs.Lasso(alphas[65]).fit(X, y),
        objective,
        "scikit-learn",
        lambda X, y, alphas: linear_model.Lasso(alphas[65], tol=1e-6, max_iter=100_000).fit(X, y),
    )


def same_class(name, label, data, tolerance, **options):
    return Workload(
        f"{name}, {label}",
        data,
        lambda X, y: getattr(fastfs, name)(**options).fit(X, y).predict(X[:100]),
        lambda fitted, X, y: -np.mean((fitted - y[:100]) ** 2),
        "scikit-learn",
        lambda X, y: getattr(linear_model, name)(**options).fit(X, y).predict(X[:100]),
        agree_to(tolerance),
    )


def small_batches():
    """Each is new: on one that is repeated, the CPU learns SciPy's branches by heart."""
    rng = np.random.default_rng(0)
    return (
        [sparse.random_array((2246, 7), density=0.1, random_state=rng).tocsr() for _ in range(400)],
    )


def predictions(cls, batches):
    model = cls(1e-4).fit(batches[0], batches[0] @ np.arange(7))
    return [model.predict(X) for X in batches][-1]


def logistic(label, data, alpha, solver, l1_ratio=1):
    def peer(X, y):
        options = {
            "l1_ratio": l1_ratio,
            "solver": solver,
            "tol": 1e-6,
            "max_iter": 5000,
            "random_state": 0,
        }
        return linear_model.LogisticRegression(alpha=alpha * len(y), **options).fit(X, y)

    def quality(model, X, y):
        w = model.coef_
        penalty = l1_ratio * abs(w).sum() + (1 - l1_ratio) * (w**2).sum() / 2
        return model.predict_log_proba(X)[np.arange(len(y)), y].mean() - alpha * penalty

    return Workload(
        f"LogisticLasso, {label}" + ("" if l1_ratio == 1 else f", l1_ratio={l1_ratio}"),
        data,
        lambda X, y: fastfs.LogisticLasso(alpha, l1_ratio=l1_ratio).fit(X, y),
        quality,
        f"scikit-learn, {solver}",
        peer,
    )


def logistic_cv(label, data):
    def peer(X, y, alphas):
        options = {"l1_ratios": [1], "solver": "liblinear", "tol": 1e-6, "random_state": 0}
        return linear_model.LogisticRegressionCV(
            Cs=1 / (0.8 * len(y) * alphas), scoring="neg_log_loss", **options
        ).fit(X, y)

    return Workload(
        f"LogisticLassoCV, {label}",
        partial(with_grid, partial(labelled, data), 20, True),
        lambda X, y, alphas: fastfs.LogisticLassoCV(alphas).fit(X, y),
        lambda model, X, y, alphas: np.mean(model.predict(X) == y),
        "scikit-learn, liblinear",
        peer,
    )


WIDE, TALL = partial(correlated, 500, 20_000), partial(correlated, 100_000, 300)
SPARSE, SMALL = partial(scattered, 10_000, 50_000), partial(correlated, 100, 20)
GENES, TEXT = partial(standard, "Prostate_GE"), partial(text, "BASEHOCK")
TALL_32, LONG_SPARSE = partial(TALL, "C", np.float32), partial(scattered, 200_003, 10_007)
# The real sets are sorted by y, where a count would give each library folds of its own.
CV = {"tol": 1e-6, "eps": 0.01, "max_iter": 100_000, "cv": model_selection.KFold()}

WORKLOADS = [
    path("500 x 20,000", WIDE, "celer", by_celer, 5),
    path("100,000 x 300", TALL, "scikit-learn", by_sklearn, 2),
    path("10,000 x 50,000, sparse", SPARSE, "celer", by_celer, 3),
    path("1,301 x 7,003", partial(correlated, 1301, 7003), "celer", by_celer),
    path("6,001 x 1,103", partial(correlated, 6001, 1103), "scikit-learn", by_sklearn),
    path("60,001 x 901", partial(correlated, 60_001, 901), "scikit-learn", by_sklearn),
    path(
        "7,001 x 1,303, to 0.1%",
        partial(correlated, 7001, 1303),
        "scikit-learn",
        by_sklearn,
        eps=1e-3,
    ),
    path("200,003 x 211, sparse", partial(scattered, 200_003, 211, 0.05), "celer", by_celer),
    path("Prostate_GE", GENES, "celer", by_celer),
    path("BASEHOCK, sparse", TEXT, "celer", by_celer),
    path("100 x 20", SMALL, "scikit-learn", by_sklearn),
    path("500 x 20,000", partial(labelled, WIDE), "celer", by_celer_logistic, 10, "logistic"),
    single("500 x 20,000", WIDE),
    single("500 x 20,000, C order, float32", partial(correlated, 500, 20_000, "C", np.float32)),
    single("100,000 x 300", TALL),
    single("100,000 x 300, C order", partial(correlated, 100_000, 300, "C")),
    single("100,000 x 300, C order, float32", TALL_32),
    single("10,000 x 50,000, sparse", SPARSE),
    single("Prostate_GE", GENES),
    single("BASEHOCK, sparse", TEXT),
    single("100 x 20", SMALL),
    elastic_net("401 x 5,003", partial(correlated, 401, 5003), 0.05),
    elastic_net("1,009 x 1,201", partial(correlated, 1009, 1201), 0.5),
    elastic_net("Prostate_GE", GENES, 0.05),
    Workload(
        "Lasso, predicting 400 batches of 2,246 x 7, sparse",
        small_batches,
        lambda batches: predictions(fastfs.Lasso, batches),
        lambda found, batches: -np.mean((found - batches[-1] @ np.arange(7)) ** 2),
        "scikit-learn",
        lambda batches: predictions(linear_model.Lasso, batches),
        agree_to(1e-4),
    ),
    same_class("LassoCV", "100,000 x 300", TALL, 1e-3, **CV),
    same_class("LassoCV", "Prostate_GE", GENES, 1e-2, **CV),
    same_class("LassoCV", "BASEHOCK, sparse", TEXT, 1e-2, **CV),
    same_class("LassoCV", "100 x 20", SMALL, 1e-3, **CV),
    logistic("500 x 20,000", partial(labelled, WIDE), 0.02, "liblinear"),
    logistic("200,003 x 10,007, sparse", partial(labelled, LONG_SPARSE), 3e-5, "liblinear"),
    logistic(
        "50,001 x 30,011, sparse",
        partial(labelled, partial(scattered, 50_001, 30_011)),
        5e-5,
        "liblinear",
    ),
    logistic("Prostate_GE", partial(labelled, GENES), 0.02, "liblinear"),
    logistic("BASEHOCK, sparse", partial(labelled, TEXT), 0.002, "liblinear"),
    logistic("5,000 x 100, 5 classes", partial(classes, 5000, 100, 5), 0.005, "saga"),
    logistic("401 x 1,201, 7 classes", partial(classes, 401, 1201, 7), 0.05, "saga", 0.1),
    logistic("401 x 1,201, 7 classes", partial(classes, 401, 1201, 7), 0.05, "lbfgs", 0),
    logistic(
        "6,001 x 1,103", partial(labelled, partial(correlated, 6001, 1103)), 0.002, "lbfgs", 0
    ),
    logistic("100 x 20", partial(labelled, SMALL), 0.02, "liblinear"),
    logistic_cv("Prostate_GE", GENES),
    logistic_cv("BASEHOCK, sparse", TEXT),
    Workload(
        "LogisticLassoCV, default grid, 3,001 x 61, 9 classes",
        partial(classes, 3001, 61, 9),
        lambda X, y: fastfs.LogisticLassoCV().fit(X, y),
        lambda model, X, y: model.score(X, y),
    ),
    same_class("Ridge", "100,000 x 300", TALL, 1e-8),
    same_class("Ridge", "100,000 x 300, C order, float32", TALL_32, 1e-4),
    same_class(
        "Ridge",
        "30,011 x 769, C order, float32",
        partial(correlated, 30_011, 769, "C", np.float32),
        1e-4,
    ),
    same_class("Ridge", "200,003 x 10,007, sparse", LONG_SPARSE, 1e-6, tol=1e-9),
    same_class("Ridge", "Prostate_GE", GENES, 1e-8),
    same_class("Ridge", "500 x 20,000", WIDE, 1e-8),
    same_class("Ridge", "BASEHOCK, sparse", TEXT, 1e-6, tol=1e-9),
    same_class("Ridge", "100 x 20", SMALL, 1e-8),
    same_class("RidgeCV", "100,000 x 300", TALL, 1e-8),
    same_class("RidgeCV", "500 x 20,000", WIDE, 1e-8),
    same_class("RidgeCV", "Prostate_GE", GENES, 1e-8),
    same_class("RidgeCV", "BASEHOCK, sparse", TEXT, 1e-8),
]
