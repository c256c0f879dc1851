"""Who the kidney tasks predict for, and when."""

from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.cohort import apply_rules, publish_cohort, split_by_label
from icuflow.pipeline.split import Split, assign_splits
from icuflow.pipeline.store.step import Build, Summary

ORIGIN_KEY = ["record", "day_of_record"]
# Up to five, by the level of the target, each large enough to give every split someone.
_STRATA = (pl.len() // 10).clip(1, 5)


def build_forecast_cohort(
    build: Build,
    tables: dict[str, Path],
    screening: dict[str, Any],
    horizon_days: list[int],
    is_scoring: bool,
    split: Split,
) -> Summary:
    """Writes people, and beside them `origins` and `targets`. An external cohort may be empty."""
    targets, is_external = screening["targets"], split["seed"] is None
    rules = {
        "too_young": f"not known to be {screening['min_age']:g} or older (min_age)",
        "not_at_risk": "neither CKD nor a risk factor known yet",
        "on_dialysis": "on dialysis (include_dialysis)",
        "sparse": f"over 30% of the last {screening['history_days']} days missing (history_days)",
        "no_target": "no measurement near any horizon (horizon_days)",
    }
    with database.connect(build, tables) as db:
        found = db.table("daily").select("concept").distinct().pl()["concept"].sort().to_list()
        if not is_external and (lacking := sorted(set(targets) - set(found))):
            raise UserError(f"targets: the cohort has no value of {lacking[0]}. It has {found}.")
        database.create(db, "screened", "kidney/origins", **screening)
        database.create(db, "labels", "kidney/targets", targets=targets, horizon_days=horizon_days)
        labels = db.table("labels").pl()
        levels = (
            labels.filter(target=targets[0]).group_by(ORIGIN_KEY).agg(level=pl.col("label").min())
        )
        is_labelled = labels.select(ORIGIN_KEY).unique().with_columns(is_labelled=True)
        screened = (
            db.table("screened")
            .pl()
            .join(is_labelled, on=ORIGIN_KEY, how="left")
            .with_columns(
                pl.col("exclusion").fill_null(
                    pl.when(pl.col("is_labelled").is_null(), not is_scoring).then(
                        pl.lit("no_target")
                    )
                )
            )
        )
        unit = "days with a measured target"
        origins = apply_rules(build, screened.drop("is_labelled"), unit, rules, is_external)
        people = (
            origins.join(levels, on=ORIGIN_KEY, how="left")
            .group_by("subject_id", "group")
            .agg(origins=pl.len(), level=pl.col("level").median())
            .with_columns(stratum=(pl.col("level").rank("min") - 1) * _STRATA // pl.len())
        )
        splits = assign_splits(db, people, split)
    origins.join(splits, on="subject_id").sort(ORIGIN_KEY).write_parquet(
        build.out.with_name("origins.parquet")
    )
    labels.write_parquet(build.out.with_name("targets.parquet"))
    cohort = people.drop("level", "stratum").join(splits, on="subject_id").sort("subject_id")
    return publish_cohort(build, cohort, "subject_id", pl.col("origins").sum(), split)


def build_failure_cohort(
    build: Build,
    tables: dict[str, Path],
    screening: dict[str, Any],
    split: Split,
) -> Summary:
    rules = {
        "not_eligible": f"never measured while at risk and {screening['min_age']:g}+ (min_age)",
        "has_failure": "kidney failure by the last visit",
        "died": "died by the last visit",
        "few_visits": f"measured at fewer than {screening['min_visits']} visits (min_visits)",
        **({"too_recent": "not yet at the last visit"} if screening["is_scoring"] else {}),
        "short_follow_up": "outcome unknown, or follow-up ends before the horizon (horizon_days)",
    }
    with database.connect(build, tables) as db:
        database.create(db, "screened", "cohorts/kidney_failure", **screening)
        screened, unit = db.table("screened").pl(), "people with measurements"
        cohort = apply_rules(build, screened, unit, rules, may_empty=screening["is_scoring"])
        cohort = split_by_label(db, cohort, split).sort("subject_id")
    cohort = cohort.with_columns(example=pl.int_range(pl.len()))
    return publish_cohort(
        build, cohort, "subject_id", pl.col("label").sum().alias("failures"), split
    )
