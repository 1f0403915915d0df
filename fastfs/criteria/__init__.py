"""Scores of a subset of columns, as objects that carry options. Larger is better."""

from fastfs.criteria._density import Bhattacharyya, Chernoff, Divergence, JeffriesMatusita
from fastfs.criteria._entropy import Quadratic, Shannon
from fastfs.criteria._protocol import Criterion, Evaluator
from fastfs.criteria._scatter import R2, Fisher, LogDet, TraceRatio

__all__ = [
    "R2",
    "Bhattacharyya",
    "Chernoff",
    "Criterion",
    "Divergence",
    "Evaluator",
    "Fisher",
    "JeffriesMatusita",
    "LogDet",
    "Quadratic",
    "Shannon",
    "TraceRatio",
]
