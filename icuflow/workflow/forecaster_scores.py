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
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.evaluation.bootstrap import labelled
from icuflow.pipeline.evaluation.forecast_metrics import forecast_metrics
from icuflow.pipeline.evaluation.results import beside, splits_of, write_scores
from icuflow.pipeline.kidney.cohorts import ORIGIN_KEY
from icuflow.pipeline.store.step import Build, Summary
from icuflow.workflow.bundle import Bundle, write_ensemble
from icuflow.workflow.forecasts import forecast_rows, with_bounds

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
    origins, labels = (
        pl.read_parquet(cohort.with_name(f"{table}.parquet"), glob=False)
        for table in ("origins", "targets")
    )
    keys = origins.select(
        "split", "subject_id", *ORIGIN_KEY, origin="day", row=pl.int_range(pl.len())
    )
    predictions = (
        keys.join(forecast_rows(model, data, data.rows(*splits)), on="row", maintain_order="right")
        .join(labels, on=[*ORIGIN_KEY, "target", "horizon_days"], maintain_order="left")
        .drop("row", *ORIGIN_KEY)
        .with_columns(seeds=model.seeds)
    )
    summary = _write(build, model, name, source, splits, predictions)
    sampled = data.examples(splits[-1]).at_most(_MC_WINDOWS)
    if coverage := _mc_dropout(model, sampled):
        table = labelled(pl.DataFrame(coverage), model=name, source=source, split=splits[-1])
        table.write_parquet(beside(build.out, "mc_dropout"))
        summary.tables["MC dropout"] = coverage
    return summary


def _mc_dropout(model: Bundle, examples: Examples) -> list[dict[str, Any]]:
    """How often the normal interval of 50 passes, taken from the seeds in turn, holds the truth."""
    networks = model.fits(examples.inputs) if len(examples) else []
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
    error = ((pl.col("prediction") - pl.col("label")).abs() / pl.col("target_std")).alias("error")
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
    chosen, equal = {name: bundles[name] for name in members}, [1 / len(members)] * len(members)
    write_ensemble(build.out, "forecasters", chosen, calibration, equal)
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
    rows = members[0].drop("model", "source", "low", "high")
    no_seeds = (pl.lit(None, rows.schema[name]).alias(name) for name in ("seeds", "by_seed"))
    return rows.with_columns(no_seeds, prediction=mean)


def _write(
    build: Build,
    bundle: Bundle,
    name: str,
    source: str,
    splits: tuple[str, ...],
    rows: pl.DataFrame,
) -> Summary:
    calibration, predictions = bundle.calibration, with_bounds(bundle, rows)
    trained = {(entry["target"], entry["horizon_days"]) for entry in calibration["intervals"]}
    metrics = []
    for target, days, split in product(calibration["targets"], calibration["horizon_days"], splits):
        place = {"split": split, "target": target, "horizon_days": days}
        lacking = "this split" if (target, days) in trained else "training"
        found = forecast_metrics(predictions.filter(**place), f"{lacking} has no such measurement")
        metrics.append(labelled(found, **place))
    return write_scores(build.out, name, source, predictions, pl.concat(metrics))
