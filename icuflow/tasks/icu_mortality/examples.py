"""The examples of an `icu-mortality` task."""

from pathlib import Path

import polars as pl

from icuflow.pipeline import database, user_sql
from icuflow.pipeline.examples import apply_rules, publish_examples
from icuflow.pipeline.step_settings import Screening
from icuflow.store.step import Build, Summary
from icuflow.tasks.icu_mortality.rules import Criteria

_OUTCOMES = {"hospital": "died_in_hospital", "icu": "died_in_unit", "30-day": "died_in_30_days"}
_PARAMETERS = ("window_hours", "min_stay_hours", "min_age", "takes_open_stays")
_RECORD_ENDS = "SELECT subject_id, max(time) AS last_measured FROM events GROUP BY subject_id"
_NO_RECORD_ENDS = "SELECT subject_id, intime AS last_measured FROM stays WHERE false"


def candidate_stays(build: Build, tables: dict[str, Path], criteria: Criteria) -> pl.DataFrame:
    stays = pl.read_parquet(tables["stays"], glob=False)
    chosen, labels = stays, stays.select("stay_id", label=_OUTCOMES[criteria["outcome"]])
    if criteria["cohort_sql"]:
        chosen = user_sql.rows_by_stay(build, tables, "cohort_sql", criteria["cohort_sql"])
    if criteria["label_sql"]:
        labels = user_sql.labels_by_stay(build, tables, criteria["label_sql"])
    with database.connect(build, tables) as db:
        db.register("chosen", chosen.select("stay_id"))
        db.register("labels", labels)
        ends = _RECORD_ENDS if criteria["takes_open_stays"] else _NO_RECORD_ENDS
        db.execute(f"CREATE VIEW record_ends AS {ends}")
        parameters = {name: value for name, value in criteria.items() if name in _PARAMETERS}
        database.create(db, "candidates", "tasks/icu_mortality/examples", **parameters)
        return db.table("candidates").pl()


def build_stays(
    build: Build,
    tables: dict[str, Path],
    criteria: Criteria,
    screening: Screening,
    keeps_unit_type: bool,
) -> Summary:
    candidates = candidate_stays(build, tables, criteria)
    if not candidates["fails_step_down"].any():  # few sources have such stays
        rules = {code: text for code, text in screening["rules"].items() if code != "step_down"}
        screening = screening | {"rules": rules}
    stays = apply_rules(build, candidates, screening)
    return publish_examples(build, stays if keeps_unit_type else stays.drop("unit_type"), screening)
