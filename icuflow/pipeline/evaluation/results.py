"""A task's predictions and metrics: for one model and source, and gathered over all."""

from pathlib import Path

import polars as pl

from icuflow.pipeline.evaluation.metrics import classification_metrics
from icuflow.pipeline.store.step import Build, Summary


def _metrics_beside(predictions: Path) -> Path:
    return predictions.with_name(predictions.name.replace("predictions", "metrics"))


def write_scores(out: Path, predictions: pl.DataFrame) -> Summary:
    """Write one model's predictions for one source, and their metrics for each split."""
    predictions.write_parquet(out)
    keys = ["model", "source", "split"]
    metrics = pl.concat(
        part.select(pl.col(keys).first(), stays=pl.len(), deaths=pl.col("label").sum()).join(
            classification_metrics(part["label"].to_numpy(), part["prediction"].to_numpy()),
            how="cross",
            maintain_order="right",
        )
        for part in predictions.sort("split").partition_by("split")
    ).select(*keys, "metric", "value", "low", "high", "stays", "deaths", "note")
    metrics.write_parquet(_metrics_beside(out))
    values = metrics.drop_nulls("value").select("split", "metric", "value").rows()
    facts = {f"{split} {metric}": value for split, metric, value in values}
    return Summary(facts, {"metrics": metrics.to_dicts()})


def gather_results(build: Build, scores: dict[str, Path]) -> Summary:
    def stacked(paths: list[Path]) -> pl.DataFrame:
        # Ids become text when one source's are numbers and another's are not.
        return pl.concat((pl.read_parquet(p, glob=False) for p in paths), how="vertical_relaxed")

    paths = [scores[name] for name in sorted(scores)]
    stacked(paths).write_parquet(build.out)
    metrics = stacked([_metrics_beside(path) for path in paths])
    metrics.write_parquet(_metrics_beside(build.out))
    return Summary(tables={"metrics": metrics.to_dicts()})
