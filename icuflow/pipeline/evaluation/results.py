"""A task's predictions and metrics: gathered over its models and sources."""

from pathlib import Path

import polars as pl

from icuflow.pipeline.evaluation.people import SUBGROUPS, as_shown, described
from icuflow.pipeline.small_cells import FEWEST, TOO_FEW
from icuflow.store.step import Build, Rows, Summary

# What Dagster plots across runs.
_HEADLINES = ("auroc", "auprc", "brier", "ece", "utility", "mae", "skill", "coverage")


def beside(predictions: Path, table: str) -> Path:
    prefix = predictions.name.removesuffix("predictions.parquet")
    return predictions.with_name(f"{prefix}{table}.parquet")


def withheld(metrics: pl.DataFrame) -> pl.DataFrame:
    """Without the figures of too few patients, from which their number could be worked out."""
    fewest, whom = pl.col("patients"), "patients"
    if "positives" in metrics:
        fewest, whom = (
            pl.min_horizontal("positives", fewest - pl.col("positives")),
            "with an outcome",
        )
    is_shown = (fewest >= FEWEST) | (pl.col("patients") == 0)
    note = pl.lit(f"{TOO_FEW} {whom}, so only metrics.parquet has the figures")
    figures = pl.selectors.numeric() - pl.selectors.by_index(
        range(metrics.get_column_index("metric"))
    )
    return metrics.with_columns(
        pl.when(is_shown).then(figures), note=pl.when(is_shown).then("note").otherwise(note)
    )


def headlines(metrics: pl.DataFrame) -> Rows:
    """For the terminal and the UI, with no counts."""
    rows = withheld(metrics).filter(pl.col("metric").is_in(_HEADLINES))
    return rows[:, : rows.get_column_index("note") + 1].to_dicts()


def with_people(
    predictions: pl.LazyFrame, partition: Path, demographics: Path | None
) -> pl.LazyFrame:
    # Subgroups of a split that is shown with another would give away its size.
    levels = pl.when(pl.col("split") == pl.col("shown_split")).then(pl.col("group", *SUBGROUPS))
    people = as_shown(described(partition, demographics)).select("example_id", levels)
    return predictions.join(people.lazy(), on="example_id", how="left", maintain_order="left")


def gather_results(
    build: Build,
    scores: dict[str, Path],
    partitions: dict[str, Path],
    demographics: dict[str, Path],
    comparators: Path | None,
) -> Summary:
    """A key of `scores` is "source/model"."""
    files = [*(scores[name] for name in sorted(scores)), *filter(None, [comparators])]
    parts = [
        with_people(
            pl.concat((pl.scan_parquet(x, glob=False) for x in own), how="vertical_relaxed"),
            partitions[source],
            demographics.get(source),
        )
        for source in sorted(partitions)
        if (own := [scores[name] for name in sorted(scores) if name.startswith(f"{source}/")])
    ]
    parts += [pl.scan_parquet(comparators, glob=False)] if comparators else []
    # Ids become text when one source's are numbers and another's are not.
    pl.concat(parts, how="vertical_relaxed").sink_parquet(build.out)
    for table in ("metrics", "mc_dropout"):
        paths = [beside(file, table) for file in files]
        if found := [pl.read_parquet(path, glob=False) for path in paths if path.exists()]:
            pl.concat(found).write_parquet(beside(build.out, table))
    metrics = pl.read_parquet(beside(build.out, "metrics"), glob=False)
    return Summary(tables={"metrics": headlines(metrics)})
