"""Which stays an `icu-mortality` task leaves out."""

from typing import TypedDict


class Criteria(TypedDict):
    window_hours: int
    min_stay_hours: int
    min_age: float
    takes_open_stays: bool
    outcome: str
    cohort_sql: str | None
    label_sql: str | None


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
        "not_first": has_labels and "not the person's first ICU stay",
        "age_unknown": "age unknown",
        "too_young": f"younger than {criteria['min_age']:g} (min_age)",
        "bad_times": "admission or discharge time missing or reversed",
        "died_early": f"died by hour {hours} ({setting})",
        "left_early": f"left before hour {hours} ({setting})",
        "too_recent": criteria["takes_open_stays"] and is_open,
        "no_outcome": has_labels and "outcome unknown",
    }
    return {code: text for code, text in rules.items() if text and isinstance(text, str)}
