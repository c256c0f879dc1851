"""Bedside scores, calibrated and measured as models are, on the patients who have them."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from icuflow.errors import UserError
from icuflow.models.calibration import Calibration
from icuflow.outcomes.binary.metrics import classification_metrics, label_and_weight
from icuflow.outcomes.binary.scoring import with_risks
from icuflow.pipeline import database, schemas
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.results import beside, headlines, with_people
from icuflow.pipeline.examples import empty_table
from icuflow.store.step import Build, Summary

_LEAST_RISK = 1e-4


def score_comparators(
    build: Build,
    partitions: dict[str, Path],
    events: dict[str, Path],
    demographics: dict[str, Path],
    source: str,
    comparators: dict[str, str],
    risks: list[str],
    are_named: bool,
    id_columns: list[str],
) -> Summary:
    """Unless they are named, only the best on the validation patients. `comparators` has each
    one's concept, and `risks` those of the concepts that are probabilities."""
    values = {
        name: _values(build, partitions[name], events[name], [*comparators.values()], risks)
        for name in sorted(partitions)
    }
    seen = values[source].filter(pl.col("split").is_in(["train", "validation"]))
    fitted = {name: seen.filter(concept=concept) for name, concept in comparators.items()}
    usable = [name for name, rows in fitted.items() if _can_rank(rows.filter(split="train"))]
    if are_named and (lacking := [name for name in comparators if name not in usable]):
        raise UserError(
            f"models: too few training patients have {lacking[0]} by the prediction time. It needs "
            "all of its parts, and may be known only from hour 24 or 32."
        )
    aurocs = {name: _auroc(fitted[name].filter(split="validation")) for name in usable}
    predictions, metrics = [], []
    for name in usable if are_named else sorted(usable, key=lambda name: -aurocs[name])[:1]:
        for place, rows in values.items():
            rows = rows.filter(pl.col("split") != "train", concept=comparators[name])
            if rows.is_empty():
                continue
            scored = _scored(fitted[name], rows, id_columns).lazy()
            scored = with_people(scored, partitions[place], demographics.get(place))
            predictions.append(labelled(scored.collect(), model=name, source=place))
            for split in ["validation", "test"] if place == source else ["external"]:
                found = classification_metrics(predictions[-1].filter(split=split))
                metrics.append(labelled(found, model=name, source=place, split=split))
    if not predictions:
        empty_table(schemas.PREDICTIONS).write_parquet(build.out)
        return Summary({"comparators": "none is known by the prediction time"})
    pl.concat(predictions, how="vertical_relaxed").write_parquet(build.out)
    pl.concat(metrics).write_parquet(beside(build.out, "metrics"))
    return Summary(tables={"metrics": headlines(pl.concat(metrics))})


def _values(
    build: Build, partition: Path, events: Path, concepts: list[str], risks: list[str]
) -> pl.DataFrame:
    with database.connect(build, {"examples": partition, "events": events}) as db:
        database.create(db, "latest", "evaluation/latest", concepts=concepts)
        rows = db.table("latest").pl()
    log_odds = logit(rows["value"].clip(_LEAST_RISK, 1 - _LEAST_RISK).to_numpy())
    is_risk = pl.col("concept").is_in(risks)
    return rows.with_columns(value=pl.when(is_risk).then(log_odds).otherwise("value"))


def _can_rank(rows: pl.DataFrame) -> bool:
    return rows["label"].n_unique() == 2 and rows["value"].n_unique() > 1


def _auroc(rows: pl.DataFrame) -> float:
    if not _can_rank(rows):
        return 0.5
    return float(roc_auc_score(rows["label"], rows["value"], sample_weight=rows["weight"]))


def _scored(seen: pl.DataFrame, rows: pl.DataFrame, id_columns: list[str]) -> pl.DataFrame:
    """A line through the training patients' points stands for a model's raw output."""
    train = seen.filter(split="train")
    centre, spread = train["value"].to_numpy().mean(), train["value"].to_numpy().std()

    def standardised(part: pl.DataFrame) -> np.ndarray:
        return (part["value"].to_numpy() - centre) / spread

    line = Calibration.fit(standardised(train), *label_and_weight(train))
    calibration = Calibration.fit(line.log_odds(standardised(seen)), *label_and_weight(seen))
    outputs = rows.select(
        "split",
        "example_id",
        *id_columns,
        "label",
        "weight",
        logit=line.log_odds(standardised(rows)),
        seeds=pl.lit(None, pl.List(pl.Int64)),
        by_seed=pl.lit(None, pl.List(pl.Float64)),
    )
    return with_risks(asdict(calibration), outputs)
