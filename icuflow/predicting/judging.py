"""Decides which new patients may be scored, by comparing them with the training patients."""

from dataclasses import dataclass

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline.profiles.comparison import Comparison
from icuflow.pipeline.profiles.measuring import Measured
from icuflow.pipeline.profiles.profile import Profile
from icuflow.predicting.new_patients import NewPatients
from icuflow.predicting.new_source import NewSource, Reading

_MOST_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Verdict:
    comparison: Comparison
    refusals: list[str]
    """Of the data as a whole."""
    reasons: list[str | None]
    """By example, why it should not be scored."""
    doubts_assumed_units: bool

    @property
    def error(self) -> UserError:
        lines = "".join(f"\n- {refusal}" for refusal in self.refusals)
        units = " State each unit, as in --unit NAME=UNIT." * bool(self.comparison.wrong_units)
        return UserError(
            f"These data are unlike those that the model learned from:{lines}\n"
            f"Its model card says what it takes.{units} To score them all the same, with each "
            "score marked, add --anyway. In Python these are `units` and `anyway`."
        )


def judge(profile: Profile, new: NewSource, reading: Reading, patients: NewPatients) -> Verdict:
    examples, units, inputs = patients.examples, patients.units, [*profile.inputs]
    measured = Measured.of(
        patients.values, examples, inputs, profile.states, new.prepared.step_width
    )
    if units.unused and not units.found:
        raise UserError(
            f"No concept in the data is an input of the model. They have {_some(units.unused)}, "
            f"and it takes {_some(inputs)}. Match them in a mapping, with `rename` or `values`."
        )
    trusted = {*units.stated, *new.fixed_units} - reading.assumed_units
    comparison = Comparison(profile, examples, measured, units, new.units, trusted)
    outsiders, refusals = comparison.outsiders(), []
    try:
        if (selected := patients.selected()) is not None:
            is_taken = examples["stay_id"].is_in(pl.Series([*selected], dtype=pl.Int64).implode())
            why = "not selected by the model's cohort_sql"
            outsiders = [
                x or (None if taken else why) for x, taken in zip(outsiders, is_taken, strict=True)
            ]
    except UserError as error:
        refusals.append(f"Its population is set by a query that these data cannot answer: {error}")
    reasons = [a or b for a, b in zip(outsiders, comparison.too_little(), strict=True)]
    # In a wrong unit, all of a concept's values may have fallen out of its valid range.
    lost = {
        name for name, means in zip(inputs, measured.means.T, strict=True) if all(means != means)
    }
    doubted = reading.assumed_units & {*comparison.wrong_units, *(lost & {*units.found})}
    return Verdict(
        comparison,
        refusals + comparison.refusals(outsiders),
        reasons,
        bool(doubted and examples.height),
    )


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + " and more" * (len(names) > _MOST_NAMES_SHOWN)
