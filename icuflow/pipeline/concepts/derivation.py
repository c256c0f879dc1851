"""How a concept is made from others: its parts, and the order in which concepts follow."""

import re
from collections.abc import Iterable
from graphlib import TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from icuflow.pipeline.settings import Settings

OF_A_STAY = ("age", "arrival")
"""Parts that every stay has. `arrival` is one value at its start."""
Needs = dict[str, dict[str, bool]]
"""By derived concept: those that it is computed from, and whether each is required."""


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]
Hours = Annotated[float, Field(gt=0, le=10_000)]


class Part(Settings):
    """One name in a formula: a statistic of a concept over a trailing window."""

    of: str | None = None
    """By default, the concept of the part's own name."""
    take: Literal["last", "min", "max", "sum", "mean", "count", "hours_since"] = "last"
    hours: float | None = Field(None, ge=0, le=10_000)
    """By default, the window has no start."""
    hours_after: float = Field(default=0, ge=-10_000, le=10_000)
    """Moves the window's end. What it then takes in counts only once it is known."""
    cuts: tuple[float, ...] = ()
    points: tuple[float, ...] = ()
    """They take each value's place: the first below the first cut, and the others from each cut."""
    optional: bool = False
    if_absent: float | None = None
    """Its value in a source that lacks the concept."""
    if_unknown: float | None = None
    """Stands for a state's unknown value, such as the dose of a drug that is running."""

    @model_validator(mode="after")
    def _has_points_between_cuts(self) -> Self:
        is_rising = list(self.cuts) == sorted(set(self.cuts))
        if not is_rising or len(self.points) != len(self.cuts) + bool(self.cuts):
            raise ValueError("needs rising `cuts`, and one more of `points`")
        return self

    @property
    def is_optional(self) -> bool:
        return self.optional or self.if_absent is not None


class Codes(Settings):
    disease: str
    points: float
    patterns: dict[str, Pattern]
    """By system of codes."""


def in_order(needs: Needs) -> list[str]:
    """Each after its parts. Raises CycleError."""
    return [name for name in TopologicalSorter(needs).static_order() if name in needs]


def derivable(needs: Needs, recorded: Iterable[str]) -> list[str]:
    """In order, those with all their required parts, and some part at all."""
    present, found = set(recorded), []
    for name in in_order(needs):
        required = {part for part, is_required in needs[name].items() if is_required}
        if present >= required and (not needs[name] or present & needs[name].keys()):
            present.add(name)
            found.append(name)
    return found


def with_parts(needs: Needs, names: Iterable[str], only_required: bool = False) -> set[str]:
    found = set(names)
    for name in reversed(in_order(needs)):
        if name in found:
            found |= {x for x, required in needs[name].items() if required or not only_required}
    return found


def with_dependents(needs: Needs, names: Iterable[str]) -> set[str]:
    found = set(names)
    for name in in_order(needs):
        if found & needs[name].keys():
            found.add(name)
    return found
