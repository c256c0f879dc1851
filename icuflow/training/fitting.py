"""Trains a model once for each seed, and writes its bundle. A finished fit is never redone."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from icuflow.errors import UserError
from icuflow.files import read_json
from icuflow.models.catalog import Entry, Family
from icuflow.models.inputs import Examples
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.splits.partition import FOLDS
from icuflow.store.step import Build, Summary
from icuflow.training.bundle import Bundle, held_out_figures, parse_settings
from icuflow.training.fit_runner import FitRunner


@dataclass(frozen=True)
class Calibrator:
    fit: Callable[..., dict[str, Any]]
    """From the tensors, the rows that some seed held out, their outputs, and its settings."""
    why_unfit: Callable[[Examples], str | None] = lambda train: None
    """Why no model can be learnt from these training examples, if so."""


def open_for_fitting(
    build: Build, tensors: Path, family: Family, model: str, calibrator: Calibrator
) -> FitRunner:
    entry = Entry(family, model, build.code_folder)
    data = TensorFile(tensors, entry.representation)
    train, validation = data.holding_out(0)
    if not len(validation):
        raise UserError("A model cannot be estimated: the cohort is too small to spare validation.")
    if reason := calibrator.why_unfit(train):
        raise UserError(f"A model cannot be estimated: {reason}.")
    return FitRunner(build, entry, tensors, data)


def fit_model(
    build: Build,
    tensors: Path,
    preprocessing: dict[str, Path],
    family: Family,
    model: str,
    settings: dict[str, Any],
    seeds: list[int],
    folds: bool,
    calibrator: Calibrator,
    calibration_settings: dict[str, float],
    search: Path | None = None,
    changes: dict[str, Any] | None = None,
) -> Summary:
    """An experiment's `changes` hold over what a search found."""
    runner = open_for_fitting(build, tensors, family, model, calibrator)
    kind, data = runner.model.load(), runner.data
    searched = read_json(search)["best"] if search else {}
    given = parse_settings(kind, settings | searched | (changes or {}))
    chosen, reasons = kind.design(given, data.examples("train"), runner.try_out)
    turns = FOLDS if folds and _has_both_outcomes_in_every_fold(data) else 1
    seeds = seeds if kind.is_random else list(range(min(turns, len(seeds))))
    jobs = [runner.job(chosen, seed, turn % turns) for turn, seed in enumerate(seeds)]
    trained = runner.run(jobs, "training")

    curves = [{"seed": job.seed, **row} for job in jobs for row in job.record["curve"]]
    names = [*data.contents["variables"], *data.contents["static_names"]]
    findings = {"features": names, "curves": curves, **reasons, **jobs[0].record["findings"]}
    weights = {f"seed-{job.seed}.npz": job.weights.read_bytes() for job in jobs}
    files = weights | {path.name: path.read_bytes() for path in preprocessing.values()}
    files["findings.json"] = json.dumps(findings).encode()
    held = [job.fold for job in jobs]
    bundle = Bundle(
        build.out,
        files,
        family,
        model,
        asdict(chosen),
        [*weights],
        seeds,
        held,
        device=build.device,
    )
    rows, outputs = bundle.held_out(data)
    calibration = calibrator.fit(data, rows, outputs, **calibration_settings)
    people = len(set(np.array(data.contents["subject_id"], object)[rows]))
    figures = held_out_figures(outputs, data.at(rows).label.numpy(), people, data.at(rows).weight)
    replace(bundle, calibration=calibration).write(runner.model.title, figures)
    facts = {"seeds trained": trained, "seeds reused": len(jobs) - trained}
    return Summary({**facts, "device": jobs[0].record["device"]}, {"learning curves": curves})


def _has_both_outcomes_in_every_fold(data: TensorFile) -> bool:
    label = data.all.label.numpy()
    return all(len(np.unique(label[data.folds == fold])) > 1 for fold in range(FOLDS))
