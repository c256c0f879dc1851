"""The cohort of an `icu-mortality` task."""

from pathlib import Path
from typing import Any

import polars as pl

from icuflow.pipeline import database, user_sql
from icuflow.pipeline.cohort import apply_rules, publish_cohort, split_by_label
from icuflow.pipeline.split import Split
from icuflow.pipeline.store.step import Build, Summary

_OUTCOMES = {"hospital": "died_in_hospital", "icu": "died_in_unit", "30-day": "died_in_30_days"}
_RECORD_ENDS = "SELECT subject_id, max(time) AS last_measured FROM events GROUP BY subject_id"
_NO_RECORD_ENDS = "SELECT subject_id, intime AS last_measured FROM stays WHERE false"


def screen_stays(
    build: Build, tables: dict[str, Path], screening: dict[str, Any], outcome: dict[str, Any]
) -> pl.DataFrame:
    """Every stay, with its `exclusion`. `outcome` has `outcome`, `cohort_sql` and `label_sql`."""
    stays = pl.read_parquet(tables["stays"], glob=False)
    chosen, labels = stays, stays.select("stay_id", label=_OUTCOMES[outcome["outcome"]])
    if outcome["cohort_sql"]:
        chosen = user_sql.rows_by_stay(build, tables, "cohort_sql", outcome["cohort_sql"])
    if outcome["label_sql"]:
        labels = user_sql.labels_by_stay(build, tables, outcome["label_sql"])
    with database.connect(build, tables) as db:
        db.register("chosen", chosen.select("stay_id"))
        db.register("labels", labels)
        ends = _RECORD_ENDS if screening["takes_open_stays"] else _NO_RECORD_ENDS
        db.execute(f"CREATE VIEW record_ends AS {ends}")
        database.create(db, "screened", "cohorts/icu_mortality", **screening)
        return db.table("screened").pl()


def build_mortality_cohort(
    build: Build,
    tables: dict[str, Path],
    screening: dict[str, Any],
    outcome: dict[str, Any],
    keeps_unit_type: bool,
    split: Split,
) -> Summary:
    hours, is_scoring = screening["min_stay_hours"], screening["is_scoring"]
    setting = "window_hours" if hours == screening["window_hours"] else "min_stay_hours"
    screened = screen_stays(build, tables, screening, outcome)
    is_open = (
        "still open, and not yet at the window's end"
        if is_scoring
        else (f"no outtime, and no value that shows them there at hour {hours}")
    )
    rules = {
        **({"step_down": "a step-down stay"} if "step_down" in screened["exclusion"] else {}),
        **({"not_chosen": "not selected by cohort_sql"} if outcome["cohort_sql"] else {}),
        "not_first": "not the person's first ICU stay",
        "age_unknown": "age unknown",
        "too_young": f"younger than {screening['min_age']:g} (min_age)",
        "bad_times": "admission or discharge time missing or reversed",
        "died_early": f"died by hour {hours} ({setting})",
        "left_early": f"left before hour {hours} ({setting})",
        **({"too_recent": is_open} if screening["takes_open_stays"] else {}),
        "no_outcome": "outcome unknown",
    }
    cohort = apply_rules(build, screened, "ICU stays", rules, may_empty=is_scoring)
    with database.connect(build, {}) as db:
        cohort = split_by_label(db, cohort, split).sort("stay_id")
    if not keeps_unit_type:
        cohort = cohort.drop("unit_type")
    total = pl.col("label").sum().alias("positives" if outcome["label_sql"] else "deaths")
    return publish_cohort(build, cohort, "stay_id", total, split)
