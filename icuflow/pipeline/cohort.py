"""The ICU mortality cohort, with the count of stays that each rule removed."""

from pathlib import Path

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.split import assign_splits, check_splits
from icuflow.pipeline.store.step import Build, Check, Summary


def build_mortality_cohort(
    build: Build,
    patients: Path,
    stays: Path,
    window_hours: int,
    min_age: float,
    test_groups: list[str],
    split_seed: int | None,
) -> Summary:
    """A source with no `split_seed` is external."""
    rules = {
        "not_first": "not the person's first ICU stay",
        "age_unknown": "age unknown",
        "too_young": f"younger than {min_age:g} (min_age)",
        "bad_times": "admission or discharge time missing or reversed",
        "died_early": f"died by hour {window_hours} (window_hours)",
        "left_early": f"left before hour {window_hours} (window_hours)",
        "outcome_unknown": "outcome unknown",
    }
    with database.connect(build, {"patients": patients, "stays": stays}) as db:
        database.create(
            db, "screened", "cohorts/icu_mortality", window_hours=window_hours, min_age=min_age
        )
        screened = db.table("screened").pl()
        attrition = count_attrition(screened["exclusion"], "ICU stays", rules)
        cohort = screened.filter(pl.col("exclusion").is_null()).drop("exclusion")
        people = cohort.select("subject_id", "group", stratum="label")
        splits = assign_splits(db, people, (0.7, 0.15), test_groups, split_seed)
    cohort = cohort.join(splits, on="subject_id").sort("stay_id")
    return publish_cohort(
        build, cohort, attrition, "stay_id", pl.col("label").sum().alias("deaths")
    )


def count_attrition(
    exclusions: pl.Series, unit: str, rules: dict[str, str], may_empty: bool = False
) -> pl.DataFrame:
    """What each rule removed, in order. Stops at the rule that leaves nothing."""
    remaining = exclusions.len()
    if not remaining and not may_empty:
        raise UserError(f"The cohort is empty: the source has no {unit}.")
    rows = [(f"all {unit}", 0, remaining)]
    for code, rule in rules.items():
        removed = int((exclusions == code).sum())
        remaining -= removed
        if not remaining and not may_empty:
            raise UserError(f"The cohort is empty: its last {removed:,} {unit} fell to: {rule}.")
        rows.append((rule, removed, remaining))
    return pl.DataFrame(rows, ["rule", "removed", "remaining"], orient="row")


def publish_cohort(
    build: Build, cohort: pl.DataFrame, attrition: pl.DataFrame, key: str, total: pl.Expr
) -> Summary:
    """`total` is what to count beside the people, such as deaths."""
    cohort.write_parquet(build.out)
    attrition.write_parquet(build.out.with_name("attrition.parquet"))
    sizes = cohort.group_by("split").agg(pl.len().alias("people"), total).sort("split")
    repeats = cohort.height - cohort[key].n_unique()
    return Summary(
        cohort.select(total).row(0, named=True),
        {"attrition": attrition.to_dicts(), "splits": sizes.to_dicts()},
        [
            Check("key_is_unique", repeats == 0, f"{repeats} rows repeat a {key}", is_hard=True),
            check_splits(cohort),
        ],
    )
