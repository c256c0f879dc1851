"""The examples of an `icu-mortality` task."""

from pathlib import Path

import polars as pl

from icuflow.pipeline import database, user_sql
from icuflow.pipeline.examples import apply_rules, publish_examples
from icuflow.pipeline.step_settings import Screening
from icuflow.store.step import Build, Summary
from icuflow.tasks.icu_mortality.rules import Criteria, candidates_of


def candidate_stays(build: Build, tables: dict[str, Path], criteria: Criteria) -> pl.DataFrame:
    own = {}
    if query := criteria["cohort_sql"]:
        own["own_cohort"] = user_sql.rows_by_stay(build, tables, "cohort_sql", query)
    if query := criteria["label_sql"]:
        own["own_labels"] = user_sql.labels_by_stay(build, tables, query)
    with database.connect(build, tables) as db:
        for name, rows in own.items():
            db.register(name, rows)
        return database.rows_of(db, candidates_of(criteria))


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
