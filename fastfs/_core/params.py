"""Rules for parameters, checked before any work."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    """A test of a value and the words for what passes. ``a | b`` allows either."""

    allows: Callable[[Any], bool]
    wording: str

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            lambda value: self.allows(value) or other.allows(value),
            f"{self.wording} or {other.wording}",
        )

    def check(self, name: str, value: Any) -> None:
        if not self.allows(value):
            raise ValueError(f"{name} must be {self.wording}; got {value!r}.")


def is_integer(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def integer(low: int) -> Rule:
    return Rule(lambda value: is_integer(value) and value >= low, f"an integer of at least {low}")


def number(low: float, high: float = math.inf) -> Rule:
    wording = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
    return Rule(lambda value: _is_number(value) and low <= value <= high, f"a number {wording}")


def one_of(*names: str) -> Rule:
    return Rule(
        lambda value: isinstance(value, str) and value in names, ", ".join(map(repr, names))
    )


def instance_of(kind: type, wording: str) -> Rule:
    return Rule(lambda value: isinstance(value, kind), wording)


NONE = Rule(lambda value: value is None, "None")
FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
NUMBER = Rule(_is_number, "a finite number")
POSITIVE = Rule(lambda value: _is_number(value) and value > 0, "a positive number")
FRACTION = Rule(lambda value: _is_number(value) and 0 < value <= 1, "a fraction in (0, 1]")
COUNT_OR_FRACTION = integer(1) | FRACTION
LIST = Rule(lambda value: np.iterable(value) and not isinstance(value, str), "a list")
ESTIMATOR = Rule(
    lambda value: hasattr(value, "fit") and not isinstance(value, type), "an estimator instance"
)

# Parameters that mean the same wherever they appear.
_COMMON = {
    "n_jobs": NONE | Rule(lambda value: is_integer(value) and value != 0, "a non-zero integer"),
    "verbose": FLAG | integer(0),
    "random_state": NONE | integer(0) | instance_of(np.random.RandomState, "a RandomState"),
    "task": one_of("auto", "classification", "regression"),
    "discrete_features": one_of("auto") | FLAG | LIST,
    "n_features_to_select": NONE | COUNT_OR_FRACTION,
    "threshold": NONE | NUMBER,
    "max_iter": integer(1),
    "tol": number(0),
}


def check_params(values: Mapping[str, Any], rules: dict[str, Rule] | None = None) -> None:
    """Check each value that has a rule, in ``rules`` or among the common ones."""
    rules = _COMMON | rules if rules else _COMMON
    for name, value in values.items():
        if name in rules:
            rules[name].check(name, value)


def resolve_count(name: str, value: float, total: int, unit: str = "feature(s)") -> int:
    """Turn a count, or a fraction of ``total``, into a count."""
    if not is_integer(value):
        return max(math.floor(value * total + 1e-9), 1)
    if value > total:
        raise ValueError(f"{name}={value}, but X has only {total} {unit}.")
    return int(value)
