"""What all cohorts share: the count that each rule removed, the split, and the published files."""

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.split import OWN_SPLITS, Split, assign_splits, check_splits, takes_own_splits
from icuflow.pipeline.store.step import Build, Check, Summary


def apply_rules(
    build: Build, screened: pl.DataFrame, unit: str, rules: dict[str, str], may_empty: bool
) -> pl.DataFrame:
    """The rows with no `exclusion`. Writes the others with their reason, and the count by rule."""
    remaining = screened.height
    if not remaining and not may_empty:
        raise UserError(f"The cohort is empty: the source has no {unit}.")
    rows = [(f"all {unit}", 0, remaining)]
    for code, rule in rules.items():
        removed = int((screened["exclusion"] == code).sum())
        remaining -= removed
        if not remaining and not may_empty:
            raise UserError(f"The cohort is empty: its last {removed:,} {unit} fell to: {rule}.")
        rows.append((rule, removed, remaining))
    attrition = pl.DataFrame(rows, ["rule", "removed", "remaining"], orient="row")
    attrition.write_parquet(build.out.with_name("attrition.parquet"))
    keys = [key for key in ("subject_id", "stay_id", "day") if key in screened]
    reason = pl.col("exclusion").replace_strict(rules, return_dtype=pl.String)
    excluded = screened.drop_nulls("exclusion").select(*keys, reason=reason).sort(keys)
    excluded.write_parquet(build.out.with_name("excluded.parquet"))
    return screened.filter(pl.col("exclusion").is_null()).drop("exclusion")


def split_by_label(db: database.Connection, cohort: pl.DataFrame, split: Split) -> pl.DataFrame:
    people = cohort.select("subject_id", "group", stratum="label").unique("subject_id")
    return cohort.join(assign_splits(db, people, split), on="subject_id")


def publish_cohort(
    build: Build, cohort: pl.DataFrame, key: str, total: pl.Expr, split: Split
) -> Summary:
    """`total` is what to count beside the people, such as deaths."""
    cohort.write_parquet(build.out)
    attrition = pl.read_parquet(build.out.with_name("attrition.parquet"), glob=False)
    sizes = cohort.group_by("split").agg(pl.len().alias("people"), total).sort("split")
    repeats = cohort.height - cohort[key].n_unique()
    return Summary(
        cohort.select(total).row(0, named=True)
        | ({"split": OWN_SPLITS} if takes_own_splits(cohort, split) else {}),
        {"attrition": attrition.to_dicts(), "splits": sizes.to_dicts()},
        [
            Check("key_is_unique", repeats == 0, f"{repeats} rows repeat a {key}", is_hard=True),
            check_splits(cohort),
        ],
    )
