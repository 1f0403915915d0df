"""Fast feature selection and extraction with a scikit-learn API."""

from fastfs.selection._relief import Relief, ReliefF
from fastfs.selection._surf import SURF, MultiSURF
from fastfs.selection._turf import TuRF

__version__ = "0.1.0"

__all__ = ["SURF", "MultiSURF", "Relief", "ReliefF", "TuRF"]
