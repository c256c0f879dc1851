"""Scores a source with a classifier's bundle. An ensemble works from its members' scores."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

from icuflow.models.blending import blend_weights
from icuflow.models.calibration import Calibration
from icuflow.models.inputs import Inputs
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.metrics import classification_metrics
from icuflow.pipeline.evaluation.results import beside, splits_of, write_scores
from icuflow.pipeline.store.step import Build, Summary
from icuflow.workflow.bundle import Bundle, write_ensemble

_KEYS = ("split", "subject_id", "stay_id", "label")


def log_odds(bundle: Bundle, inputs_for: Callable[[str], Inputs]) -> np.ndarray:
    """Calibrated, from any bundle. `inputs_for` gives the patients in a representation."""
    if bundle.model == "ensemble":
        members = np.column_stack([log_odds(part, inputs_for) for part in bundle.parts.values()])
        logits = members @ bundle.settings["weights"]
    else:
        logits = bundle.predict(inputs_for(bundle.representation)).mean(axis=1)
    return Calibration(**bundle.calibration).log_odds(logits)


def score_model(
    build: Build, bundle: Path, tensors: Path, name: str, source: str, is_external: bool
) -> Summary:
    """A validation patient is scored only by the seeds that were not trained on them."""
    model, splits = Bundle.read(bundle), splits_of(is_external)
    data, calibration = TensorFile(tensors, model.representation), Calibration(**model.calibration)
    keys = pl.DataFrame(
        {key: np.asarray(data.contents[key]) for key in _KEYS if key in data.contents}
    )
    keys = keys.with_columns(pl.col("label").cast(pl.Int8))
    logits = np.empty((0, len(model.seeds)))
    if len(rows := data.rows(splits[-1])):
        logits = model.predict(data.at(rows).inputs)
    parts = [
        keys[rows].with_columns(
            logit=logits.mean(axis=1),
            seeds=model.seeds,
            by_seed=pl.Series(calibration.risk(logits)).arr.to_list(),
        )
    ]
    if not is_external:
        rows, logits = model.held_out(data)
        held_out = keys[rows].with_columns(logit=logits, log_odds=calibration.log_odds(logits))
        held_out.write_parquet(beside(build.out, "held_out"))
        parts.insert(0, held_out.filter(split="validation").drop("log_odds"))
    return _write(build, model, name, source, splits, pl.concat(parts, how="diagonal"))


def fit_ensemble(build: Build, bundles: dict[str, Path], scores: dict[str, Path]) -> Summary:
    """A weighted mean of the members' calibrated log-odds, calibrated again."""
    people, members = _side_by_side([beside(scores[name], "held_out") for name in bundles])
    label = people["label"].to_numpy()
    weights = blend_weights(members, label)
    calibration = Calibration.fit(members @ weights, label)
    write_ensemble(build.out, "classifiers", bundles, asdict(calibration), weights.tolist())
    return Summary(
        {f"weight of {name}": w for name, w in zip(bundles, weights.tolist(), strict=True)}
    )


def score_ensemble(
    build: Build, bundle: Path, scores: dict[str, Path], name: str, source: str, is_external: bool
) -> Summary:
    ensemble = Bundle.read(bundle)
    people, members = _side_by_side([scores[member] for member in ensemble.members])
    rows = people.with_columns(
        logit=members @ ensemble.settings["weights"],
        seeds=pl.lit(None, pl.List(pl.Int64)),
        by_seed=pl.lit(None, pl.List(pl.Float64)),
    )
    return _write(build, ensemble, name, source, splits_of(is_external), rows)


def _side_by_side(scores: list[Path]) -> tuple[pl.DataFrame, np.ndarray]:
    members = [pl.read_parquet(path, glob=False) for path in scores]
    people = members[0].select(key for key in _KEYS if key in members[0])
    return people, np.column_stack([member["log_odds"] for member in members])


def _write(
    build: Build,
    bundle: Bundle,
    name: str,
    source: str,
    splits: tuple[str, ...],
    rows: pl.DataFrame,
) -> Summary:
    calibration, logits = Calibration(**bundle.calibration), rows["logit"].to_numpy()
    predictions = rows.select(
        *(key for key in _KEYS if key in rows), "seeds", "by_seed"
    ).with_columns(
        prediction=calibration.risk(logits),
        log_odds=calibration.log_odds(logits),
        threshold=calibration.threshold,
        uncalibrated=expit(logits),
        temperature_only=expit(logits / calibration.temperature),
    )
    metrics = [
        labelled(classification_metrics(predictions.filter(split=s)), split=s) for s in splits
    ]
    return write_scores(build.out, name, source, predictions, pl.concat(metrics))
