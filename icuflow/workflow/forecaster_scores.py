"""Scores a source with a forecaster's bundle. An ensemble works from its members' scores."""

from dataclasses import asdict
from itertools import cycle, islice, product
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl
import torch

from icuflow.models.conformal import Interval
from icuflow.models.forecasting import Forecaster
from icuflow.models.inputs import Examples
from icuflow.pipeline.evaluation.forecast_metrics import forecast_metrics
from icuflow.pipeline.evaluation.results import beside, splits_of, write_scores
from icuflow.pipeline.store.step import Build, Summary
from icuflow.workflow.bundle import Bundle, TensorFile, write_ensemble

_OUTPUT = ["target", "horizon_days"]
_MC_PASSES = 50
_MC_WINDOWS = 1000
_MC_LEVELS = (0.5, 0.8, 0.9, 0.95)
# A member joins the ensemble if its validation error is within this factor of the best.
_NEARLY_BEST = 1.03


def score_model(
    build: Build,
    bundle: Path,
    tensors: Path,
    cohort: Path,
    name: str,
    source: str,
    is_external: bool,
) -> Summary:
    model, splits = Bundle.read(bundle), splits_of(is_external)
    data = TensorFile(tensors, "daily")
    contents, examples = data.contents, data.examples(*splits)
    origins, labels = (
        pl.read_parquet(cohort.with_name(f"{table}.parquet"), glob=False)
        for table in ("origins", "targets")
    )
    rows = (
        origins[data.rows(*splits)]
        .with_row_index("row")
        .join(labels, on=["record", "day_of_record"])
        .sort("row", *_OUTPUT)
    )
    row = rows["row"].to_numpy()
    target = rows["target"].cast(pl.Enum(contents["targets"])).to_physical().to_numpy()
    horizon = np.searchsorted(contents["horizon_days"].numpy(), rows["horizon_days"].to_numpy())
    mean, std = (np.array(contents[key])[target] for key in ("target_mean", "target_std"))
    forecasts = examples.label.numpy()
    if len(examples):
        forecasts = model.predict(bundle, examples.inputs).mean(axis=-1)
    predictions = rows.select(
        "split",
        "subject_id",
        pl.col("day").alias("origin"),
        *_OUTPUT,
        "measured_on",
        "label",
        last_value=examples.inputs.last.numpy()[row, target] * std + mean,
        spread=examples.inputs.spread.numpy()[row, target] * std,
        prediction=forecasts[row, target, horizon] * std + mean,
    )
    summary = _write(build, model, name, source, splits, predictions)
    sampled = data.examples(splits[-1]).at_most(_MC_WINDOWS)
    if coverage := _mc_dropout(model, bundle, sampled):
        keys = {"model": name, "source": source, "split": splits[-1]}
        pl.DataFrame([keys | row for row in coverage]).write_parquet(
            beside(build.out, "mc_dropout")
        )
        summary.tables["MC dropout"] = coverage
    return summary


def _mc_dropout(model: Bundle, folder: Path, examples: Examples) -> list[dict[str, Any]]:
    """How often the normal interval of 50 passes, taken from the seeds in turn, holds the truth."""
    networks = list(model.seeds(folder, examples.inputs)) if len(examples) else []
    if not networks or not isinstance(networks[0], Forecaster):
        return []
    torch.manual_seed(0)
    turns = islice(cycle(n for n in networks if isinstance(n, Forecaster)), _MC_PASSES)
    is_measured = examples.label.isfinite()
    passes = torch.stack([network.sample(examples.inputs)[is_measured] for network in turns])
    errors, deviations = (passes.mean(dim=0) - examples.label[is_measured]).abs(), passes.std(dim=0)
    return [
        {
            "expected": level,
            "observed": (errors <= reach * deviations).double().mean().item(),
            "width_z": 2 * reach * deviations.mean().item(),
        }
        for level in _MC_LEVELS
        for reach in [NormalDist().inv_cdf((1 + level) / 2)]
    ]


def fit_ensemble(build: Build, bundles: dict[str, Path], scores: dict[str, Path]) -> Summary:
    calibration = Bundle.read(next(iter(bundles.values()))).calibration
    stds = pl.col("target").replace_strict(calibration["stds"], return_dtype=pl.Float64)
    error = ((pl.col("prediction") - pl.col("label")).abs() / stds).alias("error")
    errors = {
        name: _mean_of([path]).filter(split="validation").select(error)["error"].to_numpy().sum()
        for name, path in scores.items()
    }
    members = [name for name in scores if errors[name] <= _NEARLY_BEST * min(errors.values())]
    validation = _mean_of([scores[name] for name in members]).filter(split="validation")
    for entry in calibration["intervals"]:
        part = validation.filter(target=entry["target"], horizon_days=entry["horizon_days"])
        columns = ("prediction", "spread", "label", "subject_id")
        forecast, spread, label, people = (part[column].to_numpy() for column in columns)
        interval = Interval.fit(forecast, spread, label, people, calibration["coverage"])
        entry["interval"] = interval and asdict(interval)
    write_ensemble(build.out, "forecasters", {name: bundles[name] for name in members}, calibration)
    return Summary({"members": ", ".join(members)})


def score_ensemble(
    build: Build, bundle: Path, scores: dict[str, Path], name: str, source: str, is_external: bool
) -> Summary:
    ensemble = Bundle.read(bundle)
    predictions = _mean_of([scores[member] for member in ensemble.members])
    return _write(build, ensemble, name, source, splits_of(is_external), predictions)


def _mean_of(scores: list[Path]) -> pl.DataFrame:
    members = [pl.read_parquet(path, glob=False) for path in scores]
    mean = np.mean([member["prediction"].to_numpy() for member in members], axis=0)
    return members[0].drop("model", "source", "low", "high").with_columns(prediction=mean)


def _write(
    build: Build,
    bundle: Bundle,
    name: str,
    source: str,
    splits: tuple[str, ...],
    rows: pl.DataFrame,
) -> Summary:
    calibration = bundle.calibration
    trained = {(e["target"], e["horizon_days"]): e["interval"] for e in calibration["intervals"]}
    parts, metrics = [], []
    for target, horizon in product(calibration["targets"], calibration["horizon_days"]):
        is_trained = (target, horizon) in trained
        part = rows.filter(pl.lit(is_trained), target=target, horizon_days=horizon)
        forecast, reach = part["prediction"].to_numpy(), np.full(part.height, np.nan)
        if interval := trained.get((target, horizon)):
            reach = Interval(**interval).half_width(forecast, part["spread"].to_numpy())
        bounds = {"low": forecast - reach, "high": forecast + reach}
        parts.append(
            part.with_columns(pl.Series(k, v, nan_to_null=True) for k, v in bounds.items())
        )
        why_none = f"{'this split' if is_trained else 'training'} has no such measurement"
        metrics += [
            forecast_metrics(
                parts[-1].filter(split=split), calibration["stds"][target], why_none
            ).select(
                pl.lit(split).alias("split"),
                pl.lit(target).alias("target"),
                pl.lit(horizon, pl.Int64).alias("horizon_days"),
                pl.all(),
            )
            for split in splits
        ]
    return write_scores(build.out, name, source, pl.concat(parts), pl.concat(metrics))
