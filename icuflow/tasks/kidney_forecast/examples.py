"""The days from which a forecast is made, and what was measured after each."""

from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.examples import apply_rules, numbered, publish_examples
from icuflow.pipeline.step_settings import Screening
from icuflow.store.step import Build, Summary

ORIGIN_KEY = ["record", "day_of_record"]
# Up to five, by the level of the target, each large enough to give every split someone.
_STRATA = (pl.len() // 10).clip(1, 5)


def build_origins(
    build: Build,
    tables: dict[str, Path],
    parameters: dict[str, Any],
    horizon_days: list[int],
    screening: Screening,
) -> Summary:
    targets = parameters["targets"]
    with database.connect(build, tables) as db:
        found = db.table("daily").select("concept").distinct().pl()["concept"].sort().to_list()
        if not screening["may_be_empty"] and (lacking := sorted(set(targets) - set(found))):
            raise UserError(f"targets: the cohort has no value of {lacking[0]}. It has {found}.")
        database.create(db, "candidates", "tasks/kidney_forecast/examples", **parameters)
        database.create(
            db,
            "labels",
            "tasks/kidney_forecast/targets",
            targets=targets,
            horizon_days=horizon_days,
        )
        candidates, labels = db.table("candidates").pl(), db.table("labels").pl()
    first_target = pl.col("label").filter(pl.col("target") == targets[0]).min()
    labelled = labels.group_by(ORIGIN_KEY).agg(level=first_target, fails_no_target=False)
    candidates = candidates.join(labelled, on=ORIGIN_KEY, how="left")
    candidates = candidates.with_columns(pl.col("fails_no_target").fill_null(True))
    origins = numbered(apply_rules(build, candidates, screening), screening)
    labels = origins.select("example_id", *ORIGIN_KEY).join(
        labels, on=ORIGIN_KEY, maintain_order="right"
    )
    labels.write_parquet(build.out.with_stem("targets"))
    strata = (
        origins.group_by("subject_id")
        .agg(pl.col("level").median())
        .select("subject_id", stratum=(pl.col("level").rank("min") - 1) * _STRATA // pl.len())
    )
    return publish_examples(build, origins.drop("level").join(strata, on="subject_id"), screening)
