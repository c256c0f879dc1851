"""Scores a source with a classifier's bundle. An ensemble works from its members' scores."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.models.calibration import Calibration
from icuflow.pipeline.evaluation.metrics import classification_metrics
from icuflow.pipeline.evaluation.results import splits_of, write_scores
from icuflow.pipeline.store.step import Build, Summary
from icuflow.workflow.bundle import Bundle, TensorFile, write_ensemble

_KEYS = ("split", "subject_id", "stay_id", "label")


def score_model(
    build: Build, bundle: Path, tensors: Path, name: str, source: str, is_external: bool
) -> Summary:
    model, splits = Bundle.read(bundle), splits_of(is_external)
    data = TensorFile(tensors, model.representation)
    logits = model.predict(bundle, data.examples(*splits).inputs)
    keys = {key: np.asarray(data.contents[key]) for key in _KEYS if key in data.contents}
    return _write(
        build, model, name, source, splits, pl.DataFrame(keys)[data.rows(*splits)], logits
    )


def fit_ensemble(build: Build, bundles: dict[str, Path], scores: dict[str, Path]) -> Summary:
    """The mean of the members' calibrated log-odds, calibrated again."""
    people, logits = _member_logits(scores)
    is_validation = (people["split"] == "validation").to_numpy()
    label = people["label"].to_numpy()[is_validation]
    calibration = Calibration.fit(logits[is_validation].mean(axis=1), label)
    write_ensemble(build.out, "classifiers", bundles, asdict(calibration))
    return Summary({"members": ", ".join(bundles)})


def score_ensemble(
    build: Build, bundle: Path, scores: dict[str, Path], name: str, source: str, is_external: bool
) -> Summary:
    splits = splits_of(is_external)
    return _write(build, Bundle.read(bundle), name, source, splits, *_member_logits(scores))


def _member_logits(scores: dict[str, Path]) -> tuple[pl.DataFrame, np.ndarray]:
    members = [pl.read_parquet(path, glob=False) for path in scores.values()]
    people = members[0].select(key for key in _KEYS if key in members[0])
    return people, np.column_stack([member["log_odds"] for member in members])


def _write(
    build: Build,
    bundle: Bundle,
    name: str,
    source: str,
    splits: tuple[str, ...],
    people: pl.DataFrame,
    logits: np.ndarray,
) -> Summary:
    calibration, combined = Calibration(**bundle.calibration), logits.mean(axis=1)
    predictions = people.with_columns(
        pl.col("label").cast(pl.Int8),
        prediction=calibration.risk(combined),
        log_odds=calibration.log_odds(combined),
        member_logits=pl.Series(logits).arr.to_list(),
    )
    metrics = [
        classification_metrics(part["label"].to_numpy(), part["prediction"].to_numpy()).select(
            pl.lit(split).alias("split"), pl.all()
        )
        for split in splits
        for part in [predictions.filter(split=split)]
    ]
    return write_scores(build.out, name, source, predictions, pl.concat(metrics))
