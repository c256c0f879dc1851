"""Trains a model once for each seed, and writes its bundle. A finished seed is never redone."""

import json
import shutil
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from icuflow.errors import UserError
from icuflow.models import catalog
from icuflow.models.calibration import Calibration
from icuflow.models.contract import Fit, Model
from icuflow.models.inputs import Examples
from icuflow.models.trainer import best_device
from icuflow.pipeline.store.files import read_json, replacing, write_json
from icuflow.pipeline.store.step import Build, Summary
from icuflow.workflow.bundle import Bundle, new_model, parse_settings


def fit_model(
    build: Build,
    tensors: Path,
    preprocessing: dict[str, Path],
    model: str,
    settings: dict[str, Any],
    seeds: list[int],
) -> Summary:
    kind = catalog.model_class(model)
    train, validation = _read_splits(tensors, kind.representation)
    settings = asdict(parse_settings(model, settings))
    seeds = seeds if kind.is_random else [0]
    if build.threads:
        torch.set_num_threads(build.threads)
    build.resume.mkdir(parents=True, exist_ok=True)

    trained, curves = 0, []
    for number, seed in enumerate(seeds, start=1):
        weights = build.resume / f"seed-{seed}.npz"
        if not weights.exists():
            torch.manual_seed(seed)
            progress = partial(build.progress, f"seed {number} of {len(seeds)}")
            fit = Fit(seed, weights.with_suffix(".checkpoint"), progress)
            _fit_seed(new_model(model, settings, train.inputs), train, validation, fit, weights)
            trained += 1
        shutil.copy(weights, build.out)
        curves += [{"seed": seed, **row} for row in read_json(weights.with_suffix(".json"))]

    bundle = Bundle(model, settings, [f"seed-{seed}.npz" for seed in seeds])
    logits = bundle.seed_logits(build.out, validation.inputs).mean(axis=1)
    calibration = Calibration.fit(logits, validation.label.numpy())
    replace(bundle, calibration=calibration).write(build.out)
    (build.out / "learning_curves.json").write_text(json.dumps(curves))
    for path in preprocessing.values():
        shutil.copy(path, build.out)
    facts: dict[str, int | float | str] = {
        "seeds trained": trained,
        "seeds reused": len(seeds) - trained,
        "device": str(best_device()) if issubclass(kind, torch.nn.Module) else "cpu",
        "calibration fitted": calibration.fitted,
    }
    return Summary(facts, {"learning curves": curves})


def _read_splits(tensors: Path, representation: str) -> tuple[Examples, Examples]:
    contents = torch.load(tensors, weights_only=True, mmap=True)
    examples, split = Examples.from_file(contents, representation), np.array(contents["split"])
    train, validation = (
        examples.take(torch.from_numpy(np.flatnonzero(split == name)))
        for name in ("train", "validation")
    )
    deaths = int(train.label.sum())
    if not 0 < deaths < len(train) or not len(validation):
        raise UserError(
            f"A model cannot be estimated from {len(train)} training stays with {deaths} deaths "
            f"and {len(validation)} validation stays: it needs both outcomes, and some validation."
        )
    return train, validation


def _fit_seed(model: Model, train: Examples, validation: Examples, fit: Fit, weights: Path) -> None:
    try:
        curve = model.fit(train, validation, fit)
    except FloatingPointError as error:
        raise UserError(str(error)) from None
    write_json(weights.with_suffix(".json"), curve)
    # The weights come last, since their presence says that the seed is finished.
    with replacing(weights) as partial_file, partial_file.open("wb") as file:
        np.savez(file, allow_pickle=False, **model.state())
    weights.with_suffix(".checkpoint").unlink(missing_ok=True)
