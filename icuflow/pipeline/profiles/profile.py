"""`profile.json`: the population and the inputs of a task's training patients."""

import math
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

_ADULT = 18
# How far past the 1st and 99th percentiles of age a model is still taken to hold.
_YEARS_YOUNGER = 15
_SHARE_OLDER = 0.25
_KEY_WEIGHT = 0.2


@dataclass(frozen=True)
class Usual:
    """`low` and `high` hold 98% of the values. The others are of each person's own mean."""

    low: float
    typical: float
    high: float
    spread: float

    @classmethod
    def of_scaling(cls, fitted: dict[str, float]) -> Usual | None:
        usual = cls(fitted["low"], fitted["mean"], fitted["high"], fitted["std"])
        return usual if usual.low < usual.high else None


@dataclass(frozen=True)
class Input:
    unit: str | None
    coverage: float | None
    """At least this share had a value. None if that is unknown, or too few had one."""
    usual: Usual | None
    weight: float
    """Its share of what the inputs tell of the outcome, each taken alone."""

    @property
    def is_key(self) -> bool:
        return bool(self.coverage) and self.weight >= _KEY_WEIGHT


@dataclass(frozen=True)
class Population:
    youngest: float = 0
    oldest: float | None = None
    needs_age: bool = False
    sex: str | None = None
    """If the training patients all had one."""
    age: Usual | None = None

    @classmethod
    def of_ages(cls, age: Usual | None, seen: list[float], **others: Any) -> Population:
        """The bounds are in steps of five years, and hold the ages that were `seen`."""
        if not age:
            return cls(**others)
        youngest = 5 * math.floor(min(age.low - _YEARS_YOUNGER, *seen) / 5)
        oldest = 5 * math.ceil(max(age.high * (1 + _SHARE_OLDER), *seen) / 5)
        least = _ADULT if min(seen) >= _ADULT else 5 * math.floor(min(seen) / 5)
        return cls(max(youngest, least), oldest, age=age, **others)

    @property
    def in_words(self) -> str:
        ages = f"aged {self.youngest:g} to {self.oldest:g}" if self.oldest else "of any age"
        return f"{self.sex or ''} patients {ages}".strip()


@dataclass(frozen=True)
class Profile:
    population: Population
    inputs: dict[str, Input]
    people: int | None = None
    """Rounded down."""
    outcome_share: float | None = None
    least_weight: float = 0
    """A patient whose measured inputs weigh less has too little to be scored."""
    fewest_steps: int = 0
    """So has one whose values span fewer of the window's steps."""
    states: tuple[str, ...] = ()
    """Inputs that have a value even where nothing was measured."""
    recorded: tuple[str, ...] = ()
    """The concepts that the training source had, without those derived from them."""

    @classmethod
    def of(cls, saved: Any) -> Profile:
        return TypeAdapter(cls).validate_python(saved)

    @classmethod
    def of_scaling(cls, scaling: dict[str, Any], units: dict[str, str]) -> Profile:
        """As much as a bundle of format 1 tells, which is nothing of coverage."""
        variables, age = variables_of(scaling), Usual.of_scaling(scaling["static"]["age"])
        inputs = {
            name: Input(units.get(name), None, Usual.of_scaling(fitted), 1 / len(variables))
            for name, fitted in variables.items()
        }
        return cls(Population.of_ages(age, [age.low] if age else []), inputs)


def variables_of(scaling: dict[str, Any]) -> dict[str, dict[str, float]]:
    """A scaling's first part is that of single values."""
    return dict(next(iter(scaling.values())))
