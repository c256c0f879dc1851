"""Scores a source with a bundle. An ensemble works from its members' scores."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import torch

from icuflow.models import catalog
from icuflow.models.calibration import Calibration
from icuflow.models.inputs import Examples
from icuflow.pipeline.evaluation.results import write_scores
from icuflow.pipeline.store.step import Build, Summary
from icuflow.workflow.bundle import Bundle

_KEYS = ["split", "subject_id", "stay_id", "label"]


def score_model(build: Build, bundle: Path, tensors: Path, source: str) -> Summary:
    model = Bundle.read(bundle)
    contents = torch.load(tensors, weights_only=True, mmap=True)
    held_out = np.flatnonzero(np.array(contents["split"]) != "train")
    examples = Examples.from_file(contents, catalog.representation_of(model.model))
    logits = model.seed_logits(bundle, examples.inputs.take(torch.from_numpy(held_out)))
    stays = pl.DataFrame({key: np.asarray(contents[key]) for key in _KEYS})[held_out]
    return _write(build, model, source, stays, logits)


def fit_ensemble(build: Build, bundles: dict[str, Path], scores: dict[str, Path]) -> Summary:
    stays, logits = _member_logits(scores)
    is_validation = (stays["split"] == "validation").to_numpy()
    label = stays["label"].to_numpy()[is_validation]
    calibration = Calibration.fit(logits[is_validation].mean(axis=1), label)
    for name, folder in bundles.items():
        shutil.copytree(
            folder, build.out / name, ignore=shutil.ignore_patterns("manifest.json", ".*")
        )
    Bundle("ensemble", {}, sorted(bundles), calibration).write(build.out)
    return Summary(
        {"members": ", ".join(sorted(bundles)), "calibration fitted": calibration.fitted}
    )


def score_ensemble(build: Build, bundle: Path, scores: dict[str, Path], source: str) -> Summary:
    return _write(build, Bundle.read(bundle), source, *_member_logits(scores))


def _member_logits(scores: dict[str, Path]) -> tuple[pl.DataFrame, np.ndarray]:
    members = [pl.read_parquet(scores[name], glob=False).sort("stay_id") for name in sorted(scores)]
    return members[0].select(_KEYS), np.column_stack([m["log_odds"] for m in members])


def _write(
    build: Build, bundle: Bundle, source: str, stays: pl.DataFrame, logits: np.ndarray
) -> Summary:
    combined = logits.mean(axis=1)
    predictions = stays.select(
        pl.lit(bundle.model).alias("model"),
        pl.lit(source).alias("source"),
        *_KEYS[:-1],
        pl.col("label").cast(pl.Int8),
        prediction=bundle.calibration.risk(combined),
        log_odds=bundle.calibration.log_odds(combined),
        member_logits=pl.Series(logits).arr.to_list(),
    )
    return write_scores(build.out, predictions)
