"""A task's predictions and metrics: gathered over its models and sources."""

from pathlib import Path

import polars as pl

from icuflow.pipeline.evaluation.people import SUBGROUPS, described
from icuflow.store.step import Build, Summary

# What Dagster plots across runs.
HEADLINES = ("auroc", "auprc", "brier", "ece", "mae", "skill", "coverage")


def beside(predictions: Path, table: str) -> Path:
    prefix = predictions.name.removesuffix("predictions.parquet")
    return predictions.with_name(f"{prefix}{table}.parquet")


def gather_results(
    build: Build,
    scores: dict[str, Path],
    partitions: dict[str, Path],
    demographics: dict[str, Path],
) -> Summary:
    """A key of `scores` is "source/model"."""
    people = {name: described(path, demographics.get(name)) for name, path in partitions.items()}
    parts = []
    for name in sorted(scores):
        known = people[name.partition("/")[0]].select("example_id", "group", *SUBGROUPS)
        predictions = pl.scan_parquet(scores[name], glob=False)
        parts.append(
            predictions.join(known.lazy(), on="example_id", how="left", maintain_order="left")
        )
    # Ids become text when one source's are numbers and another's are not.
    pl.concat(parts, how="vertical_relaxed").sink_parquet(build.out)
    for table in ("metrics", "mc_dropout"):
        paths = [beside(scores[name], table) for name in sorted(scores)]
        if found := [pl.read_parquet(path, glob=False) for path in paths if path.exists()]:
            pl.concat(found).write_parquet(beside(build.out, table))
    metrics = pl.read_parquet(beside(build.out, "metrics"), glob=False)
    return Summary(tables={"metrics": metrics.filter(pl.col("metric").is_in(HEADLINES)).to_dicts()})
