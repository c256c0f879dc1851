"""A task's predictions and metrics: for one model and source, and gathered over all."""

from pathlib import Path

import polars as pl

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
    def labelled(rows: pl.DataFrame) -> pl.DataFrame:
        named = rows.with_columns(model=pl.lit(model), source=pl.lit(source))
        return named.select("model", "source", *rows.columns)

    labelled(predictions).write_parquet(out)
    labelled(metrics).write_parquet(beside(out, "metrics"))
    keys = [key for key in ("split", "target", "horizon_days", "metric") if key in metrics]
    headlines = metrics.filter(pl.col("metric").is_in(_HEADLINES)).drop_nulls("value")
    facts = dict(headlines.select(pl.concat_str(keys, separator=" "), "value").rows())
    return Summary(facts, {"metrics": labelled(metrics).to_dicts()})


def gather_results(build: Build, scores: dict[str, Path]) -> Summary:
    for table in ("predictions", "metrics", "mc_dropout"):
        paths = [beside(scores[name], table) for name in sorted(scores)]
        if parts := [pl.scan_parquet(path, glob=False) for path in paths if path.exists()]:
            # Ids become text when one source's are numbers and another's are not.
            pl.concat(parts, how="vertical_relaxed").sink_parquet(beside(build.out, table))
    metrics = pl.read_parquet(beside(build.out, "metrics"), glob=False)
    return Summary(
        tables={"metrics": metrics.filter(pl.col("metric").is_in(_HEADLINES)).to_dicts()}
    )
