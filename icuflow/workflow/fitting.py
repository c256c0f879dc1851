"""Trains a model once for each seed, and writes its bundle. A finished fit is never redone."""

import json
import shutil
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from icuflow.errors import UserError
from icuflow.models import catalog
from icuflow.models.calibration import Calibration
from icuflow.models.conformal import Interval
from icuflow.models.contract import Curve, Fit, Model
from icuflow.models.inputs import Examples
from icuflow.models.trainer import best_device
from icuflow.pipeline.store.files import digest_of, read_json, replacing, write_json
from icuflow.pipeline.store.step import Build, Summary
from icuflow.workflow.bundle import Bundle, TensorFile, parse_settings


@dataclass
class _Fits:
    """Fits of one model on one set of data, kept in the step's resume folder."""

    build: Build
    kind: type[Model]
    train: Examples
    validation: Examples
    trained: int = 0

    def run(self, settings: Any, seed: int, file: str, title: str) -> dict[str, Any]:
        """The fit's `curve` and `findings`. Its weights are in `file`."""
        weights = self.build.resume / file
        record, checkpoint = weights.with_suffix(".json"), weights.with_suffix(".checkpoint")
        if not weights.exists():
            torch.manual_seed(seed)
            model = self.kind(settings, self.train.inputs.first())
            fit = Fit(seed, checkpoint, partial(self.build.progress, title))
            try:
                curve = model.fit(self.train, self.validation, fit)
            except FloatingPointError as error:
                raise UserError(str(error)) from None
            write_json(record, {"curve": curve, "findings": model.findings(self.validation)})
            # The weights come last, since their presence says that the fit is finished.
            with replacing(weights) as partial_file, partial_file.open("wb") as opened:
                np.savez(opened, allow_pickle=False, **model.state())
            checkpoint.unlink(missing_ok=True)
            self.trained += 1
        return dict(read_json(record))

    def try_out(self, settings: Any) -> Curve:
        """With a seed of its own, so that the design does not depend on the study's seeds."""
        file = f"trial-{digest_of(asdict(settings))[:16]}.npz"
        return list(self.run(settings, 0, file, "choosing the design")["curve"])


def fit_model(
    build: Build,
    tensors: Path,
    preprocessing: dict[str, Path],
    family: catalog.Family,
    model: str,
    settings: dict[str, Any],
    seeds: list[int],
    coverage: float = 0.9,
) -> Summary:
    kind = catalog.model_class(family, model)
    data = TensorFile(tensors, kind.representation)
    fits = _Fits(build, kind, data.examples("train"), data.examples("validation"))
    _require_enough(fits.train, fits.validation, family)
    if build.threads:
        torch.set_num_threads(build.threads)
    build.resume.mkdir(parents=True, exist_ok=True)
    chosen, reasons = kind.design(parse_settings(kind, settings), fits.train, fits.try_out)

    files = {seed: f"seed-{seed}.npz" for seed in (seeds if kind.is_random else [0])}
    fits.trained, records = 0, {}
    for number, (seed, file) in enumerate(files.items(), start=1):
        records[seed] = fits.run(chosen, seed, file, f"seed {number} of {len(files)}")
        shutil.copy(build.resume / file, build.out)
    bundle = Bundle(family, model, asdict(chosen), list(files.values()))
    outputs = bundle.predict(build.out, fits.validation.inputs).mean(axis=-1)
    if family == "classifiers":
        calibration = asdict(Calibration.fit(outputs, fits.validation.label.numpy()))
    else:
        calibration = _intervals(data, outputs, fits, coverage)
    replace(bundle, calibration=calibration).write(build.out)

    curves = [{"seed": seed, **row} for seed, record in records.items() for row in record["curve"]]
    names = [*data.contents["variables"], *data.contents["static_names"]]
    findings = {"features": names, "curves": curves, **reasons, **records[min(files)]["findings"]}
    (build.out / "findings.json").write_text(json.dumps(findings))
    for path in preprocessing.values():
        shutil.copy(path, build.out)
    facts: dict[str, int | float | str] = {
        "seeds trained": fits.trained,
        "seeds reused": len(files) - fits.trained,
        "device": str(best_device()) if issubclass(kind, torch.nn.Module) else "cpu",
    }
    return Summary(facts, {"learning curves": curves})


def _require_enough(train: Examples, validation: Examples, family: catalog.Family) -> None:
    if not len(validation):
        raise UserError("A model cannot be estimated: the cohort is too small to spare validation.")
    if family == "classifiers" and not 0 < train.label.sum() < len(train):
        raise UserError(
            f"A model cannot be estimated: all {len(train)} training patients have one outcome."
        )


def _intervals(
    data: TensorFile, forecasts: np.ndarray, fits: _Fits, coverage: float
) -> dict[str, Any]:
    """In clinical units. A target and horizon that training never saw has no entry."""
    contents, intervals = data.contents, []
    people = np.asarray(contents["subject_id"])[data.rows("validation")]
    label, spread = fits.validation.label.numpy(), fits.validation.inputs.spread.numpy()
    for target, horizon in fits.train.label.isfinite().any(dim=0).nonzero().tolist():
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
    stds = dict(zip(contents["targets"], contents["target_std"], strict=True))
    return {"coverage": coverage, **outputs, "stds": stds, "intervals": intervals}
