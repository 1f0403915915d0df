"""Pictures of fitted objects. Each function takes an optional ``ax`` and returns it.

They need matplotlib. For Chinese names, choose a font that has them first, such as
``matplotlib.rcParams["font.family"] = ["DejaVu Sans", "Noto Sans CJK SC"]``.
"""

from fastfs.plot._densities import class_densities
from fastfs.plot._extraction import (
    embedding,
    explained_variance,
    gtm_map,
    principal_curve,
    som_hits,
    som_u_matrix,
)
from fastfs.plot._selection import (
    cv_curve,
    dimension_curve,
    lasso_path,
    scores,
    search_history,
    stability,
)

__all__ = [
    "class_densities",
    "cv_curve",
    "dimension_curve",
    "embedding",
    "explained_variance",
    "gtm_map",
    "lasso_path",
    "principal_curve",
    "scores",
    "search_history",
    "som_hits",
    "som_u_matrix",
    "stability",
]
