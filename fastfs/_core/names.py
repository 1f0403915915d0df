"""Column names, kept at a fit and checked afterwards.

scikit-learn's own check is worded the same, but that of 1.6 misses the names of polars 2 frames.
"""

from typing import Any

import numpy as np

from fastfs._core.notices import warn
from fastfs._core.table import column_names


def feature_names(X: Any) -> np.ndarray | None:
    """A frame's column names, if they are text."""
    if not (names := column_names(X)):
        return None
    are_text = {issubclass(kind, str) for kind in set(map(type, names))}
    if len(are_text) > 1:
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X has "
            "other types too. Convert them, as with X.columns = X.columns.astype(str)."
        )
    return np.array(names, dtype=object) if True in are_text else None


def check_names(given: Any, fitted: Any, owner: str) -> None:
    """Refuse names that differ from the fit's, and warn if only one side has any."""
    if given is None or fitted is None:
        if given is not None:
            message = f"X has feature names, but {owner} was fitted without feature names"
            warn(message, UserWarning, stacklevel=4)
        elif fitted is not None:
            message = (
                f"X does not have valid feature names, but {owner} was fitted with feature names"
            )
            warn(message, UserWarning, stacklevel=4)
    elif not np.array_equal(given, fitted):
        causes = _listed("unseen at fit time", set(given) - set(fitted))
        causes += _listed("seen at fit time, yet now missing", set(fitted) - set(given))
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (causes or "Feature names must be in the same order as they were in fit.\n")
        )


def _listed(kind: str, names: set[str]) -> str:
    shown = sorted(names)[:5] + ["..."] * (len(names) > 5)
    return f"Feature names {kind}:\n" + "".join(f"- {name}\n" for name in shown) if names else ""
