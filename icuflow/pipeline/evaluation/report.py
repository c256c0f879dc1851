"""A task's `report.html`: one page that opens offline and holds aggregates only."""

import json
from pathlib import Path
from typing import Any

import jinja2
import polars as pl

from icuflow.pipeline.evaluation import figures
from icuflow.pipeline.evaluation.results import beside
from icuflow.pipeline.store.step import Build, Summary

_FEWEST_FOR_CURVES = 5
_SPLIT_ORDER = {"test": 0, "external": 1, "validation": 2}
_TITLES = {
    "auroc": "AUROC",
    "auprc": "AUPRC",
    "brier": "Brier",
    "ece": "ECE",
    "mae": "MAE",
    "rmse": "RMSE",
    "skill": "Skill",
    "coverage": "Coverage",
}


def write_report(
    build: Build,
    predictions: Path,
    cohorts: dict[str, Path],
    bundles: dict[str, Path],
    task: str,
    source: str,
    question: str,
) -> Summary:
    metrics = pl.read_parquet(beside(predictions, "metrics"), glob=False)
    metrics = metrics.filter(pl.col("metric").is_in(_TITLES))
    keys = [key for key in ("source", "split", "target", "horizon_days") if key in metrics]
    in_order = metrics.sort(pl.col("split").replace_strict(_SPLIT_ORDER), maintain_order=True)
    findings = {
        model: json.loads((folder / "findings.json").read_bytes())
        for model, folder in bundles.items()
    }
    curves = {model: found["curves"] for model, found in findings.items() if found["curves"]}
    designed = next((found for found in findings.values() if "eigenvalues" in found), None)
    mc_dropout = beside(predictions, "mc_dropout")
    template = Path(__file__).with_suffix(".html.jinja").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        task=task,
        source=source,
        question=question,
        titles=_TITLES,
        sections=[_section(part, predictions) for part in in_order.partition_by(keys)],
        attrition={
            name: pl.read_parquet(path.with_name("attrition.parquet"), glob=False).to_dicts()
            for name, path in cohorts.items()
        },
        mc_dropout=mc_dropout.exists() and pl.read_parquet(mc_dropout, glob=False).to_dicts(),
        design=designed and figures.eigen_design(designed),
        learning_curves=curves and figures.learning_curves(curves),
    )
    build.out.write_text(page, encoding="utf-8")
    return Summary()


def _section(metrics: pl.DataFrame, predictions: Path) -> dict[str, Any]:
    section = metrics.row(0, named=True)
    positives = section.get("positives", 0)
    if min(positives, section["patients"] - positives) >= _FEWEST_FOR_CURVES:
        scored = pl.scan_parquet(predictions, glob=False)
        part = scored.filter(source=section["source"], split=section["split"]).collect()
        section["figure"] = figures.performance(part)
    return section | {
        "models": [part.to_dicts() for part in metrics.partition_by("model")],
        "notes": metrics.drop_nulls("note")
        .group_by("note", maintain_order=True)
        .agg(pl.col("metric").unique(maintain_order=True).replace(_TITLES))
        .rows(),
    }
