"""Which stays an `icu-mortality` task leaves out."""

from typing import TypedDict

from icuflow.pipeline.step_settings import Query

_OUTCOMES = {"hospital": "died_in_hospital", "icu": "died_in_unit", "30-day": "died_in_30_days"}
_PARAMETERS = ("window_hours", "min_stay_hours", "min_age", "takes_open_stays", "states")
# A state also changes when a value lapses, which does not show that anyone was there.
_RECORD_ENDS = """
    SELECT subject_id, max(time) AS last_measured FROM events
    WHERE concept NOT IN (SELECT unnest($states::TEXT[])) GROUP BY subject_id"""
_NO_RECORD_ENDS = "SELECT subject_id, intime AS last_measured, $states FROM stays WHERE false"


class Criteria(TypedDict):
    window_hours: int
    min_stay_hours: int
    min_age: float
    takes_open_stays: bool
    states: list[str]
    takes_later_stays: bool
    outcome: str
    cohort_sql: str | None
    label_sql: str | None


def candidates_of(criteria: Criteria) -> Query:
    """The user's own SQL must have been run, as `own_cohort` and `own_labels`."""
    labels = f"SELECT stay_id, {_OUTCOMES[criteria['outcome']]} AS label FROM stays"
    return Query(
        name="tasks/icu_mortality/examples",
        parameters={name: value for name, value in criteria.items() if name in _PARAMETERS},
        tables={
            "chosen": "FROM own_cohort" if criteria["cohort_sql"] else "FROM stays",
            "labels": "FROM own_labels" if criteria["label_sql"] else labels,
            "record_ends": _RECORD_ENDS if criteria["takes_open_stays"] else _NO_RECORD_ENDS,
        },
    )


def rules_of(criteria: Criteria, has_labels: bool = True) -> dict[str, str]:
    """Without labels, any stay of a person will do."""
    hours = criteria["min_stay_hours"]
    setting = "window_hours" if hours == criteria["window_hours"] else "min_stay_hours"
    is_open = "still open, and not yet at the window's end"
    if has_labels:
        is_open = f"no outtime, and no value that shows them there at hour {hours}"
    rules = {
        "step_down": "a step-down stay",
        "not_chosen": criteria["cohort_sql"] and "not selected by cohort_sql",
        "not_first": has_labels
        and not criteria["takes_later_stays"]
        and "not the person's first ICU stay",
        "age_unknown": "age unknown",
        "too_young": f"younger than {criteria['min_age']:g} (min_age)",
        "bad_times": "admission or discharge time missing or reversed",
        "died_early": f"died by hour {hours} ({setting})",
        "left_early": f"left before hour {hours} ({setting})",
        "too_recent": criteria["takes_open_stays"] and is_open,
        "no_outcome": has_labels and "outcome unknown",
    }
    return {code: text for code, text in rules.items() if text and isinstance(text, str)}
