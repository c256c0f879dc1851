"""Table one, and how each concept's coverage and values differ between the sources."""

from collections import Counter
from pathlib import Path

import polars as pl

from icuflow.pipeline import database
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.people import (
    ATTRIBUTES,
    MOST_MERGED_LEVELS,
    as_shown,
    described,
    first_examples,
    in_order,
)
from icuflow.pipeline.small_cells import FEWEST, least_share
from icuflow.store.step import Build, Summary

_TABLE_ONE = dict.fromkeys(["split", "attribute", "level"], pl.String) | {
    "people": pl.Int64,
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
    counts, concepts = [], []
    for name, partition in partitions.items():
        people = first_examples(as_shown(described(partition, demographics.get(name))))
        counts.append(labelled(table_one(people), source=name))
        concepts.append(labelled(_concepts(build, values[name], people), source=name))
    pl.concat(counts).write_parquet(build.out)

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


def table_one(people: pl.DataFrame) -> pl.DataFrame:
    """From a row for each person, `as_shown`."""
    rows: list[tuple[str, str, str, int | None, float | None]] = []
    for split in sorted(set(people["shown_split"]), key=lambda x: ("train" not in x, x == "test")):
        part = people.filter(shown_split=split)
        rows.append((split, "people", "all", part.height if part.height >= FEWEST else None, None))
        for name in ATTRIBUTES:
            if people[name].drop_nulls().n_unique() <= MOST_MERGED_LEVELS:
                counts = Counter(part[name])
                levels = in_order(part[name])
                rows += [(split, name, x, counts[x], counts[x] / part.height) for x in levels]
    return pl.DataFrame(rows, _TABLE_ONE, orient="row")


def _concepts(build: Build, values: Path, people: pl.DataFrame) -> pl.DataFrame:
    with database.connect(build, {}) as db:
        rows = database.read(db, values)
        key = rows.columns[0]
        rows.select(f"{key} AS person, concept, value").create_view("measured")
        db.register("people", people.select(person=key))
        database.create(db, "concepts", "evaluation/concepts")
        table = db.table("concepts").pl()
    coverage = pl.Series([least_share(n, people.height) for n in table["people"]], dtype=pl.Float64)
    figures = pl.when(coverage.is_not_null()).then(pl.col("median_count", "mean", "std"))
    return table.select("concept", coverage.alias("coverage"), figures)
