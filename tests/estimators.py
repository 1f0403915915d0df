"""Every public estimator, found automatically, for the contracts to run over."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, is_regressor
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import get_tags

import fastfs

# Settings under which an estimator suits the contracts' small tables. Most need none.
SETTINGS = {
    "GTM": {"shape": (6, 6), "basis_shape": (3, 3), "max_iter": 20, "tol": 0},
    "KernelPCA": {"n_components": 2},
    "LassoCV": {"alphas": 10},
    "LogisticLassoCV": {"alphas": 5, "eps": 0.05},
    "Lasso": {"alpha": 0.01},
    "SOM": {"shape": (4, 3), "n_epochs": 5},
    "StabilitySelector": {"n_subsamples": 5},
}

CLASSES = [
    public
    for public in (getattr(fastfs, name) for name in fastfs.__all__)
    if isinstance(public, type) and issubclass(public, BaseEstimator)
]


def make(cls, **params):
    estimator = cls(**SETTINGS.get(cls.__name__, {}))
    known = estimator.get_params(deep=False)
    wanted = {"random_state": 0, "n_features_to_select": 2, **params}
    return estimator.set_params(**{name: wanted[name] for name in wanted if name in known})


def is_selector(cls):
    return hasattr(cls, "get_support")


def tags(cls):
    return get_tags(make(cls))


def over(test=lambda cls: True):
    return pytest.mark.parametrize("cls", list(filter(test, CLASSES)), ids=lambda cls: cls.__name__)


def table(n=90, p=6, seed=0):
    """Whole numbers, which every dtype holds exactly. Columns 1 and 4 tell the two classes."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % 2
    X = rng.normal(50, np.linspace(7, 12, p), (n, p))
    X[:, [1, 4]] += np.outer(y, [28, 34])
    return X.round().clip(0, 127), y


def result(estimator, X, y, **fit_params):
    """All that a fit gives its user, as one vector."""
    estimator.fit(X, y, **fit_params)
    if hasattr(estimator, "get_support"):
        scores = getattr(estimator, "feature_importances_", [])
        return np.concatenate([estimator.get_support(), scores])
    for method in ("transform", "predict" if is_regressor(estimator) else "decision_function"):
        if hasattr(estimator, method):
            return np.asarray(getattr(estimator, method)(X), dtype=float).ravel()
    return np.asarray(estimator.means_).ravel()


def assert_close(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * abs(expected).max())


def neighbour_errors(Z, y):
    """Leave-one-out errors of the nearest neighbour."""
    return int(np.sum(y[NearestNeighbors(n_neighbors=1).fit(Z).kneighbors()[1][:, 0]] != y))
