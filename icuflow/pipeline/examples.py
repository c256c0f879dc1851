"""Turns a task's candidates into its examples, and counts whom each rule removed."""

from pathlib import Path
from typing import Any

import polars as pl

from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.censoring import censoring_weights
from icuflow.pipeline.schemas import EXAMPLES
from icuflow.pipeline.small_cells import FEWEST, merged, shown
from icuflow.pipeline.step_settings import Screening
from icuflow.store.schema import Schema
from icuflow.store.step import Build, Rows, Summary

_NOT_SHOWN = "not shown"
_TYPES: dict[str, pl.DataType] = {
    "id": pl.Int64(),
    "integer": pl.Int64(),
    "number": pl.Float64(),
    "text": pl.String(),
}
_TYPES["list"] = pl.List(pl.Float64)


def empty_table(schema: Schema) -> pl.DataFrame:
    return pl.DataFrame(schema={name: _TYPES[kind] for name, (kind, _) in schema.columns.items()})


def build_examples(
    build: Build,
    tables: dict[str, Path],
    query: str,
    parameters: dict[str, Any],
    screening: Screening,
    id_alias: str | None = None,
) -> Summary:
    """For a task whose one query gives its candidates. `id_alias` repeats `example_id`."""
    with database.connect(build, tables) as db:
        database.create(db, "candidates", query, **parameters)
        candidates = db.table("candidates").pl()
    rows = numbered(apply_rules(build, candidates, screening), screening)
    aliases = {id_alias: "example_id"} if id_alias else {}
    return publish_examples(build, rows.with_columns(**aliases), screening)


def numbered(rows: pl.DataFrame, screening: Screening) -> pl.DataFrame:
    """With an `example_id` in the order of their ids, unless they have one."""
    if "example_id" in rows:
        return rows
    return rows.sort(screening["ids"]).with_columns(example_id=pl.int_range(pl.len()))


def with_exclusion(candidates: pl.DataFrame, rules: dict[str, str]) -> pl.DataFrame:
    """`exclusion` is the first rule whose column is true. Those of rules start with `fails_`."""
    reasons = (pl.when(f"fails_{code}").then(pl.lit(text)) for code, text in rules.items())
    candidates = candidates.with_columns(exclusion=pl.coalesce(*reasons, pl.lit(None, pl.String)))
    return candidates.drop(pl.selectors.starts_with("fails_"))


def apply_rules(build: Build, candidates: pl.DataFrame, screening: Screening) -> pl.DataFrame:
    """The rows that fail no rule. Writes the others with their reason, and the count by rule."""
    screened, unit = with_exclusion(candidates, screening["rules"]), screening["unit"]
    remaining = screened.height
    if not remaining and not screening["may_be_empty"]:
        raise UserError(f"The cohort is empty: the source has no {unit}.")
    rows = [(f"all {unit}", 0, remaining)]
    for rule in screening["rules"].values():
        removed = int((screened["exclusion"] == rule).sum())
        remaining -= removed
        if not remaining and not screening["may_be_empty"]:
            raise UserError(f"The cohort is empty: its last {removed:,} {unit} fell to: {rule}.")
        rows.append((rule, removed, remaining))
    attrition = pl.DataFrame(rows, ["rule", "removed", "remaining"], orient="row")
    attrition.write_parquet(build.out.with_stem("attrition"))
    excluded = screened.drop_nulls("exclusion").select(*screening["ids"], reason="exclusion")
    excluded.sort(screening["ids"]).write_parquet(build.out.with_stem("excluded"))
    return _weighted(screened, screening).drop("exclusion")


def _weighted(screened: pl.DataFrame, screening: Screening) -> pl.DataFrame:
    """Those that are kept. If the last rule is `censored`, they stand for those that it removed."""
    kept, lost = screened.filter(pl.col("exclusion").is_null()), screening["rules"].get("censored")
    if lost:
        eligible = screened.filter(pl.col("exclusion").fill_null(lost) == lost)
        is_lost = eligible["exclusion"].is_not_null().to_numpy()
        followed = eligible["followed"].cast(pl.Float64).fill_null(0).clip(0).to_numpy()
        kept = kept.with_columns(weight=censoring_weights(followed, is_lost))
    return kept.drop("followed", strict=False)


def publish_examples(build: Build, rows: pl.DataFrame, screening: Screening) -> Summary:
    """A column that is left out is empty. A person's stratum is then their highest label."""
    rows = rows.with_columns(source=pl.lit(screening["source"]))
    rows = rows if "weight" in rows else rows.with_columns(weight=1.0)
    lacking = {name: kind for name, (kind, _) in EXAMPLES.columns.items() if name not in rows}
    rows = rows.with_columns(pl.lit(None, _TYPES[kind]).alias(n) for n, kind in lacking.items())
    if "stratum" in lacking:
        rows = rows.with_columns(stratum=pl.col("label").max().over("subject_id"))
    rows = rows.select(*EXAMPLES.columns, pl.exclude(list(EXAMPLES.columns))).sort("example_id")
    rows.write_parquet(build.out)
    attrition = pl.read_parquet(build.out.with_stem("attrition"), glob=False)
    people = shown(rows["subject_id"].n_unique())
    return Summary({"people": people}, {"attrition": shown_attrition(attrition)})


def shown_attrition(attrition: pl.DataFrame) -> Rows:
    """As text, without the rules that removed nobody. One that removed few joins the next."""
    (everyone, _, total), *rules = attrition.rows()
    runs = merged((x for x in rules if x[1]), lambda run: sum(x[1] for x in run) >= FEWEST)
    rows = [[everyone, "", shown(total)]]
    for run in runs:
        names, removed, remaining = zip(*run, strict=True)
        rows.append(["; or ".join(names), shown(sum(removed)), shown(remaining[-1])])
    left = attrition[-1, "remaining"]
    if 0 < total - left < FEWEST:
        rows[0][2] = _NOT_SHOWN
    elif left < FEWEST <= total:
        rows[-1][1] = _NOT_SHOWN
    return [dict(zip(attrition.columns, row, strict=True)) for row in rows]
