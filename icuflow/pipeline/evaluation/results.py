"""A task's predictions and metrics: for one model and source, and gathered over all."""

from pathlib import Path

import polars as pl

from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.people import SUBGROUPS, described
from icuflow.pipeline.store.step import Build, Summary

# What Dagster plots across runs.
_HEADLINES = ("auroc", "auprc", "brier", "ece", "mae", "skill", "coverage")


def splits_of(is_external: bool) -> tuple[str, ...]:
    return ("external",) if is_external else ("validation", "test")


def beside(predictions: Path, table: str) -> Path:
    prefix = predictions.name.removesuffix("predictions.parquet")
    return predictions.with_name(f"{prefix}{table}.parquet")


def write_scores(
    out: Path, model: str, source: str, predictions: pl.DataFrame, metrics: pl.DataFrame
) -> Summary:
    labelled(predictions, model=model, source=source).write_parquet(out)
    metrics = labelled(metrics, model=model, source=source)
    metrics.write_parquet(beside(out, "metrics"))
    keys = [key for key in ("split", "target", "horizon_days", "metric") if key in metrics]
    headlines = metrics.filter(pl.col("metric").is_in(_HEADLINES))
    facts = headlines.drop_nulls("value").select(pl.concat_str(keys, separator=" "), "value")
    return Summary(dict(facts.rows()), {"metrics": headlines.to_dicts()})


def gather_results(
    build: Build, scores: dict[str, Path], cohorts: dict[str, Path], demographics: dict[str, Path]
) -> Summary:
    """A key of `scores` is "source/model"."""
    people = {name: described(path, demographics.get(name)) for name, path in cohorts.items()}
    parts = []
    for name in sorted(scores):
        known = people[name.partition("/")[0]]
        keys = [key for key in ("subject_id", "origin") if key in known]
        known = known.select(*keys, "group", *SUBGROUPS)
        predictions = pl.scan_parquet(scores[name], glob=False)
        parts.append(predictions.join(known.lazy(), on=keys, how="left", maintain_order="left"))
    # Ids become text when one source's are numbers and another's are not.
    pl.concat(parts, how="vertical_relaxed").sink_parquet(build.out)
    for table in ("metrics", "mc_dropout"):
        paths = [beside(scores[name], table) for name in sorted(scores)]
        if found := [pl.read_parquet(path, glob=False) for path in paths if path.exists()]:
            pl.concat(found).write_parquet(beside(build.out, table))
    metrics = pl.read_parquet(beside(build.out, "metrics"), glob=False)
    return Summary(
        tables={"metrics": metrics.filter(pl.col("metric").is_in(_HEADLINES)).to_dicts()}
    )
