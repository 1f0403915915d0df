"""Fast feature selection and extraction with a scikit-learn API."""

import importlib
from typing import Any

__version__ = "0.1.0"

# A name's module is imported on first use, so that a program pays only for what it calls.
_MODULES = {
    "stats._distances": [
        "between_class_distance",
        "point_to_set_distance",
        "within_class_distance",
    ],
    "stats._class_stats": ["ClassStats", "scatter_matrices"],
    "extraction._pca": ["PCA"],
    "extraction._lda": ["LDA"],
    "extraction._karhunen_loeve": ["KarhunenLoeve"],
    "extraction._clustering": ["ClusteringTransform"],
    "selection._relief": ["Relief", "ReliefF"],
    "selection._surf": ["SURF", "MultiSURF"],
    "selection._subset": ["SubsetSelector"],
    "selection._las_vegas": ["LasVegasWrapper"],
    "selection._mrmr": ["MRMR"],
    "selection._pairs": ["PairSelector"],
    "criteria._separability": ["separability"],
    "criteria._per_column": ["fisher_score", "information_gain"],
    "selection._lasso": ["LassoSelector"],
    "linear_model._path": ["lasso_path"],
    "linear_model._lasso": ["Lasso", "LassoCV"],
    "linear_model._logistic": ["LogisticLasso", "LogisticLassoCV"],
    "linear_model._ridge": ["Ridge", "RidgeCV"],
    "extraction._kernel_pca": ["KernelPCA"],
    "extraction._classical_mds": ["ClassicalMDS"],
    "extraction._mds": ["MDS"],
    "extraction._graph": ["Isomap", "LaplacianEigenmaps"],
    "extraction._lle": ["LLE"],
    "extraction._som": ["SOM"],
    "extraction._gtm": ["GTM"],
    "extraction._principal_curve": ["PrincipalCurve"],
    "evaluation._dimension": ["dimension_curve"],
    "evaluation._hughes": ["hughes_accuracy"],
    "evaluation._stability": ["StabilitySelector"],
    "evaluation._permutation": ["permutation_test"],
    "evaluation._embedding": ["embedding_quality"],
    "selection._turf": ["TuRF"],
}
_SUBPACKAGES = ("criteria", "plot", "search")
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"fastfs.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'fastfs' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"fastfs.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
