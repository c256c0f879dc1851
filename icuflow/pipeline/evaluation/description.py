"""Table one, and how each concept's coverage and values differ between the sources."""

from pathlib import Path

import polars as pl

from icuflow.pipeline import database
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.people import FEWEST_SHOWN, SUBGROUPS, described
from icuflow.store.step import Build, Summary

_SPLITS = ("train", "validation", "test", "external")
_MOST_LEVELS = 12
_TABLE_ONE = dict.fromkeys(["source", "split", "attribute", "level"], pl.String) | {
    "people": pl.Int64,
    "at_least": pl.Int64,
    "share": pl.Float64,
}


def describe(
    build: Build,
    partitions: dict[str, Path],
    values: dict[str, Path],
    demographics: dict[str, Path],
    source: str,
) -> Summary:
    """A person is described as at their first example."""
    counts, concepts = [pl.DataFrame(schema=_TABLE_ONE)], []
    for name, partition in partitions.items():
        people = described(partition, demographics.get(name)).sort("predicted_at")
        people = people.unique("subject_id", keep="first")
        for split in _SPLITS:
            if (part := people.filter(split=split)).height:
                counts.append(labelled(_counts(part), source=name, split=split))
        concepts.append(labelled(_concepts(build, values[name], people), source=name))
    pl.concat(counts, how="vertical_relaxed").write_parquet(build.out)

    table = pl.concat(concepts)
    training = table.filter(source=source).select("concept", own="mean", own_std="std")
    pooled = ((pl.col("std") ** 2 + pl.col("own_std") ** 2) / 2).sqrt()
    shift = pl.when(pl.col("source") != source, pooled > 0).then(
        (pl.col("mean") - pl.col("own")) / pooled
    )
    table = table.join(training, on="concept", how="left", maintain_order="left")
    table = table.with_columns(shift=shift).drop("own", "own_std")
    table.write_parquet(build.out.with_stem("concepts"))
    return Summary(tables={"coverage and shift": table.to_dicts()})


def _counts(people: pl.DataFrame) -> pl.DataFrame:
    outcome = pl.col("label").replace_strict({0: "no", 1: "yes"}, return_dtype=pl.String)
    people = people.with_columns(outcome=outcome)
    everyone = {"attribute": "people", "level": "all", "people": people.height}
    parts = [pl.DataFrame(everyone).with_columns(at_least=pl.lit(None, pl.Int64))]
    for attribute in ("outcome", *SUBGROUPS, "unit_type"):
        if 0 < people[attribute].drop_nulls().n_unique() <= _MOST_LEVELS:
            levels = people.group_by(level=pl.col(attribute).fill_null("unknown"))
            counts = levels.agg(people=pl.len().cast(pl.Int64)).sort("people", "level")
            # If one cell alone were hidden, the total would give it away.
            count = pl.col("people")
            is_small = count < FEWEST_SHOWN
            is_blurred = (
                (is_small.sum() == 1) & (pl.int_range(pl.len()) == pl.len() - 1) & ~is_small
            )
            counts = counts.with_columns(
                people=pl.when(~is_small, ~is_blurred).then(count),
                at_least=pl.when(is_blurred).then(count + count.min() - (FEWEST_SHOWN - 1)),
            )
            parts.append(labelled(counts.sort("level"), attribute=attribute))
    return pl.concat(parts).with_columns(share=pl.col("people") / people.height)


def _concepts(build: Build, values: Path, people: pl.DataFrame) -> pl.DataFrame:
    with database.connect(build, {}) as db:
        rows = database.read(db, values)
        key = rows.columns[0]
        rows.select(f"{key} AS person, concept, value").create_view("measured")
        db.register("people", people.select(person=key))
        database.create(
            db, "concepts", "evaluation/concepts", fewest=FEWEST_SHOWN, people=people.height
        )
        return db.table("concepts").pl()
