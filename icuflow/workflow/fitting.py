"""Trains a model once for each seed, and writes its bundle. A finished fit is never redone."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from icuflow.errors import UserError
from icuflow.files import read_json
from icuflow.models.calibration import Calibration
from icuflow.models.catalog import Entry, Family
from icuflow.models.conformal import Interval
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.split import FOLDS
from icuflow.pipeline.store.step import Build, Summary
from icuflow.workflow.bundle import Bundle, parse_settings
from icuflow.workflow.dispatch import Dispatcher


def open_for_fitting(build: Build, tensors: Path, family: Family, model: str) -> Dispatcher:
    entry = Entry(family, model, build.study_folder)
    data = TensorFile(tensors, entry.representation)
    train, validation = data.holding_out(0)
    if not len(validation):
        raise UserError("A model cannot be estimated: the cohort is too small to spare validation.")
    if family == "classifiers" and not 0 < train.label.sum() < len(train):
        raise UserError(
            f"A model cannot be estimated: all {len(train)} training patients have one outcome."
        )
    return Dispatcher(build, entry, tensors, data)


def fit_model(
    build: Build,
    tensors: Path,
    preprocessing: dict[str, Path],
    family: Family,
    model: str,
    settings: dict[str, Any],
    seeds: list[int],
    folds: bool = False,
    coverage: float = 0.9,
    search: Path | None = None,
    changes: dict[str, Any] | None = None,
) -> Summary:
    """An experiment's `changes` hold over what a search found."""
    dispatcher = open_for_fitting(build, tensors, family, model)
    kind, data = dispatcher.model.load(), dispatcher.data
    searched = read_json(search)["best"] if search else {}
    given = parse_settings(kind, settings | searched | (changes or {}))
    chosen, reasons = kind.design(given, data.examples("train"), dispatcher.try_out)
    turns = FOLDS if folds and _has_both_outcomes_in_every_fold(data) else 1
    seeds = seeds if kind.is_random else list(range(min(turns, len(seeds))))
    jobs = [dispatcher.job(chosen, seed, turn % turns) for turn, seed in enumerate(seeds)]
    trained = dispatcher.run(jobs, "training")

    files = [f"seed-{job.seed}.npz" for job in jobs]
    for job, file in zip(jobs, files, strict=True):
        shutil.copy(job.weights, build.out / file)
    for path in preprocessing.values():
        shutil.copy(path, build.out)
    held = [job.fold for job in jobs]
    bundle = Bundle(build.out, family, model, asdict(chosen), files, seeds, held)
    rows, outputs = bundle.held_out(data)
    if family == "classifiers":
        calibration = asdict(Calibration.fit(outputs, data.at(rows).label.numpy()))
    else:
        calibration = _intervals(data, outputs, coverage)
    replace(bundle, calibration=calibration).write()

    curves = [{"seed": job.seed, **row} for job in jobs for row in job.record["curve"]]
    names = [*data.contents["variables"], *data.contents["static_names"]]
    findings = {"features": names, "curves": curves, **reasons, **jobs[0].record["findings"]}
    (build.out / "findings.json").write_text(json.dumps(findings))
    facts = {"seeds trained": trained, "seeds reused": len(jobs) - trained}
    return Summary({**facts, "device": jobs[0].record["device"]}, {"learning curves": curves})


def _has_both_outcomes_in_every_fold(data: TensorFile) -> bool:
    label = data.all.label.numpy()
    return all(len(np.unique(label[data.folds == fold])) == 2 for fold in range(FOLDS))


def _intervals(data: TensorFile, forecasts: np.ndarray, coverage: float) -> dict[str, Any]:
    """In clinical units. A target and horizon that training never saw has no entry."""
    contents, intervals = data.contents, []
    train, validation = data.holding_out(0)
    people = np.asarray(contents["subject_id"])[data.rows("validation")]
    label, spread = validation.label.numpy(), validation.inputs.spread.numpy()
    for target, horizon in train.label.isfinite().any(dim=0).nonzero().tolist():
        mean, std = contents["target_mean"][target], contents["target_std"][target]
        rows = np.isfinite(label[:, target, horizon])
        forecast, truth = (x[rows, target, horizon] * std + mean for x in (forecasts, label))
        interval = Interval.fit(forecast, spread[rows, target] * std, truth, people[rows], coverage)
        intervals.append(
            {
                "target": contents["targets"][target],
                "horizon_days": int(contents["horizon_days"][horizon]),
                "interval": interval and asdict(interval),
            }
        )
    outputs = {"targets": contents["targets"], "horizon_days": contents["horizon_days"].tolist()}
    return {"coverage": coverage, **outputs, "intervals": intervals}
