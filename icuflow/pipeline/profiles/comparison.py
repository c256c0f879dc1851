"""How other patients differ from a profile: in their units, their inputs and their population."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from icuflow.pipeline.concepts.units import Conversion, conversions, plain_unit
from icuflow.pipeline.profiles.measuring import Measured
from icuflow.pipeline.profiles.profile import Profile, Usual
from icuflow.pipeline.sources.own_concepts import Units

# Fewer patients are each checked alone.
_FEWEST_AS_A_COHORT = 5
# An input is absent if it has under a quarter of its coverage, where three patients should have it.
_SHARE_OF_COVERAGE, _FEWEST_EXPECTED = 0.25, 3
_MOST_WEIGHT_LOST, _MOST_LOST_OF_UNKNOWN_COVERAGE = 1 / 3, 1 / 2
# In standard deviations.
_MILD_SHIFT, _FAR_SHIFT = 0.5, 3
_FACTOR_OF_A_UNIT, _FACTOR_IN_ONE_PATIENT, _NEAR_TYPICAL = 5, 10, 1.3


@dataclass(frozen=True)
class Comparison:
    profile: Profile
    examples: pl.DataFrame
    measured: Measured
    units: Units
    concepts: dict[str, dict[str, Any]]
    """The dictionary's entries for the inputs that it has."""
    trusted: set[str]
    """The inputs whose unit was stated, or is fixed by the database."""

    @cached_property
    def _values(self) -> dict[str, np.ndarray]:
        """By input, the mean of each record that has one."""
        columns = zip(self.profile.inputs, self.measured.means.T, strict=True)
        return {name: means[~np.isnan(means)] for name, means in columns}

    @cached_property
    def _records(self) -> int:
        """With any value."""
        return int((self.measured.steps > 0).sum())

    @property
    def has_no_inputs(self) -> bool:
        return not self._records and len(self.measured.steps) > 0

    @property
    def is_cohort(self) -> bool:
        return len(self.measured.steps) >= _FEWEST_AS_A_COHORT

    @cached_property
    def wrong_units(self) -> dict[str, str]:
        """By input, what shows it."""
        found = {}
        for name, known in self.profile.inputs.items():
            stated, values = self.units.stated.get(name), self._values[name]
            if name in self.units.implausible:
                found[name] = self.units.implausible[name]
            elif name not in self.concepts and stated and known.unit:
                if plain_unit(stated) != plain_unit(known.unit):
                    found[name] = f"{name} is in {stated}, but the model takes {known.unit}"
            elif name not in self.trusted and (doubt := self._doubt(name, known.usual, values)):
                found[name] = f"{name} {doubt}" + f", in {known.unit}" * bool(known.unit)
        return found

    def _doubt(self, name: str, usual: Usual | None, values: np.ndarray) -> str | None:
        if not usual or not len(values):
            return None
        is_few = len(values) < _FEWEST_AS_A_COHORT
        if is_few and name not in self.units.stated and self.concepts.get(name, {}).get("usual"):
            return None  # the dictionary has judged them, and knows how extreme one patient can be
        middle = float(np.median(values))
        if usual.low <= middle <= usual.high or min(middle, usual.typical) <= 0 or usual.low < 0:
            return None
        expected = f"The model learned from {usual.low:g} to {usual.high:g}"
        is_far = abs(math.log(middle / usual.typical)) >= math.log(_FACTOR_OF_A_UNIT)
        if is_few:
            is_far = (
                not usual.low / _FACTOR_IN_ONE_PATIENT
                < middle
                < usual.high * _FACTOR_IN_ONE_PATIENT
            )
        for unit, other in (
            conversions(self.concepts[name]).items() if name in self.concepts else ()
        ):
            ratio = other.to_ours(middle) / usual.typical
            if not is_few and other != Conversion() and 1 / _NEAR_TYPICAL < ratio < _NEAR_TYPICAL:
                return f"looks like {unit}. {expected}"
        return f"looks like another unit. {expected}" if is_far else None

    @cached_property
    def drift(self) -> list[dict[str, Any]]:
        """For age and each input: its coverage in training and here, and its median's shift."""
        if self._records < _FEWEST_AS_A_COHORT:
            return []
        ages = self.examples["age"].drop_nulls().to_numpy()
        rows: list[tuple[Any, ...]] = [
            ("age", None, None, *_shift(self.profile.population.age, ages))
        ]
        rows += [
            (name, known.coverage, len(values) / self._records, *_shift(known.usual, values))
            for (name, known), values in zip(
                self.profile.inputs.items(), self._values.values(), strict=True
            )
        ]
        names = ("concept", "training_coverage", "coverage", "shift", "is_shifted")
        return [dict(zip(names, row, strict=True)) for row in rows]

    @cached_property
    def _absent(self) -> list[str]:
        def is_absent(before: float | None, now: float) -> bool:
            if before is None:
                return now == 0
            return now < _SHARE_OF_COVERAGE * before and before * self._records >= _FEWEST_EXPECTED

        return [
            x["concept"] for x in self.drift[1:] if is_absent(x["training_coverage"], x["coverage"])
        ]

    def _matter(self, names: list[str]) -> bool:
        inputs = self.profile.inputs
        most = _MOST_WEIGHT_LOST if self.profile.people else _MOST_LOST_OF_UNKNOWN_COVERAGE
        return any(inputs[x].is_key for x in names) or sum(inputs[x].weight for x in names) > most

    def refusals(self, outsiders: list[str | None]) -> list[str]:
        """Why these patients as a whole are not to be scored. `outsiders` is by example."""
        found = [f"Another unit: {sentence}." for sentence in self.wrong_units.values()]
        if self.has_no_inputs and self.is_cohort:
            found.append(f"Nobody has a value of any input: {', '.join(self.profile.inputs)}.")
        if self._matter(absent := [name for name in self._absent if name not in self.wrong_units]):
            found.append(f"Key inputs are absent: {', '.join(absent)}.")
        far = [x["concept"] for x in self.drift[1:] if abs(x["shift"] or 0) > _FAR_SHIFT]
        if self._matter(far := [name for name in far if name not in self.wrong_units]):
            found.append(f"Another population: {', '.join(far)} lie far from the training values.")
        reasons = Counter(filter(None, outsiders))
        if self.is_cohort and reasons.total() > len(outsiders) / 2:
            found.append(f"Another population: most are {reasons.most_common(1)[0][0]}.")
        return found

    @property
    def notes(self) -> list[str]:
        shifts = [f"{x['concept']} {x['shift']:+.1f}" for x in self.drift if x["is_shifted"]]
        notes = {
            "inputs that are absent, or much rarer than in training": self._absent,
            "medians that differ from training, in standard deviations": shifts,
        }
        return [f"{what}: {', '.join(names)}" for what, names in notes.items() if names]

    def outsiders(self) -> list[str | None]:
        """By example: how the patient lies outside the population, if so."""
        population = self.profile.population

        def reason(age: float | None, sex: str | None) -> str | None:
            if age is None and population.needs_age:
                return "of unknown age"
            is_other_age = age is not None and not population.youngest <= age <= (
                population.oldest or age
            )
            if is_other_age or (population.sex and sex not in (None, population.sex)):
                return f"not among the {population.in_words} that the model is for"
            return None

        return [reason(age, sex) for age, sex in self.examples["age", "sex"].rows()]

    def too_little(self) -> list[str | None]:
        """By example: what the patient lacks, if they have much less than training patients had."""
        profile, steps = self.profile, self.measured.steps
        weight = self.measured.weight([known.weight for known in profile.inputs.values()])
        reasons = np.full(len(steps), None)
        reasons[weight < profile.least_weight] = "too few of the inputs that matter were measured"
        reasons[steps < profile.fewest_steps] = (
            f"too short a record: its values span under {profile.fewest_steps} steps of the window"
        )
        reasons[steps == 0] = "no value of any input"
        return list(reasons[self.measured.record])


def _shift(usual: Usual | None, values: np.ndarray) -> tuple[float | None, bool]:
    """With whether it is more than slight, allowing for chance."""
    if not usual or not usual.spread or len(values) < _FEWEST_AS_A_COHORT:
        return None, False
    shift = float(np.median(values) - usual.typical) / usual.spread
    return shift, abs(shift) > _MILD_SHIFT + 2 / math.sqrt(len(values))
