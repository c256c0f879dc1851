"""A task's `report.html`: one page that opens offline and holds aggregates only."""

import json
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from icuflow.pipeline.evaluation import figures
from icuflow.pipeline.store.step import Build, Summary

_FEWEST_FOR_CURVES = 5


def write_report(
    build: Build,
    predictions: Path,
    cohorts: dict[str, Path],
    bundles: dict[str, Path],
    task: str,
    source: str,
    window_hours: int,
) -> Summary:
    scored = pl.read_parquet(predictions, glob=False)
    metrics = pl.read_parquet(predictions.with_name("metrics.parquet"), glob=False)
    external = [(name, "external") for name in sorted(cohorts) if name != source]
    sections = [
        _section(scored.filter(source=name, split=split), metrics.filter(source=name, split=split))
        for name, split in [(source, "test"), *external, (source, "validation")]
        if not metrics.filter(source=name, split=split).is_empty()
    ]
    curves = {
        model: rows
        for model, folder in sorted(bundles.items())
        if (rows := json.loads((folder / "learning_curves.json").read_bytes()))
    }
    attrition = {
        name: pl.read_parquet(path.with_name("attrition.parquet"), glob=False).to_dicts()
        for name, path in sorted(cohorts.items())
    }
    template = Path(__file__).with_suffix(".html.jinja").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        task=task,
        source=source,
        window_hours=window_hours,
        sections=sections,
        attrition=attrition,
        learning_curves=figures.learning_curves(curves) if curves else None,
    )
    build.out.write_text(page, encoding="utf-8")
    return Summary()


def _section(predictions: pl.DataFrame, metrics: pl.DataFrame) -> dict[str, Any]:
    section = metrics.select("source", "split", "stays", "deaths").row(0, named=True)
    rarer = min(section["deaths"], section["stays"] - section["deaths"])
    return section | {
        "models": [part.to_dicts() for part in metrics.partition_by("model")],
        "notes": metrics["note"].drop_nulls().unique().sort().to_list(),
        "figure": figures.performance(predictions) if rarer >= _FEWEST_FOR_CURVES else None,
    }
