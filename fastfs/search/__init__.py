"""Walks over subsets, as objects that carry options."""

from fastfs.search._exact import BranchAndBound, Exhaustive
from fastfs.search._random import Annealing, Genetic
from fastfs.search._sequential import (
    Backward,
    Bidirectional,
    FloatingBackward,
    FloatingForward,
    Forward,
    Individual,
    PlusMinus,
)

__all__ = [
    "Annealing",
    "Backward",
    "Bidirectional",
    "BranchAndBound",
    "Exhaustive",
    "FloatingBackward",
    "FloatingForward",
    "Forward",
    "Genetic",
    "Individual",
    "PlusMinus",
]
