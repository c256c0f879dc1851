"""What a patient's page shows, in clinical units."""

from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from scipy.special import expit

from icuflow.errors import UserError
from icuflow.models.calibration import Calibration
from icuflow.models.explanations import observations
from icuflow.models.explanations.influence import Influence
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.features.observations import Series
from icuflow.pipeline.features.scaling import read_scaler
from icuflow.workflow.bundle import Bundle
from icuflow.workflow.classifier_scores import log_odds
from icuflow.workflow.forecasts import forecast_rows, with_bounds

# A fraction of a flag means nothing, and nobody's height changes.
_FIXED_UNITS = ("flag", "cm")


@dataclass(frozen=True)
class Patient:
    bundle: Bundle
    rows: pl.DataFrame
    """Of the cohort or its origins, with the number of each `row`."""
    cohort: Path
    values: Path
    tensors: dict[str, Path]
    scaling: Path
    units: dict[str, str]


def about_risk(
    patient: Patient, threshold: float | None, unit: str, length: int, width: float
) -> dict[str, Any]:
    variables, _ = read_scaler(patient.scaling, "events")
    series = Series.read(patient.values, patient.rows, variables)
    file = cache(lambda kind: TensorFile(patient.tensors[kind], kind))
    row, measured = patient.rows[0, "row"], torch.from_numpy(series.variable).long()

    def copies(kind: str, count: int = 1) -> Any:
        return file(kind).at(np.full(count, row)).inputs

    [risk] = expit(log_odds(patient.bundle, copies))
    without = []
    if len(measured):
        each = expit(
            log_odds(patient.bundle, lambda kind: copies(kind, len(measured)).without(measured))
        )
        without = each.tolist()
    times, values = (np.split(x, series.starts[1:]) for x in (series.elapsed, series.values))
    data = {
        "risk": risk,
        "threshold": threshold or patient.bundle.calibration["threshold"],
        "label": patient.rows[0, "label"],
        "unit": unit,
        "length": length,
        "width": width,
        "influences": [],
        "graphs": [],
        "series": [
            _series(patient, variables[variable], times[n], values[n]) | {"riskWithout": without[n]}
            for n, variable in enumerate(series.variable)
        ],
    }
    for name, part in patient.bundle.parts.items():
        inputs, contents = copies(part.representation), file(part.representation).contents
        fits = part.fits(inputs)
        if hasattr(fits[0], "contributions"):
            data["influences"].append(_influence(name, Influence.of(fits, inputs), contents))
        elif part.model == "chirp" and len(measured):
            data["graphs"].append(_graph(name, part, inputs, patient, series, threshold))
    return data


def _series(patient: Patient, name: str, times: Any, values: Any) -> dict[str, Any]:
    unit = patient.units.get(name, "")
    return {"name": name, "unit": unit, "times": times.tolist(), "values": values.tolist()}


def _influence(name: str, influence: Influence, contents: dict[str, Any]) -> dict[str, Any]:
    attention = influence.cross_attention
    return {
        "model": name,
        "names": [*contents["variables"], *contents["static_names"]],
        "measurable": len(contents["variables"]),
        "alpha": influence.temporal_attention[0].tolist(),
        "contributions": influence.contributions[0].tolist(),
        "attention": None if attention is None else attention[0].tolist(),
    }


def _graph(
    name: str, bundle: Bundle, graph: Any, patient: Patient, series: Series, threshold: float | None
) -> dict[str, Any]:
    """Its observations are in the order of the series."""
    variables, scaler = read_scaler(patient.scaling, "events")
    fits, calibration = bundle.fits(graph), Calibration(**bundle.calibration)
    variable, observed = series.each(series.variable), graph.edge_features[:, 1]
    is_fixed = np.array([patient.units.get(name) in _FIXED_UNITS for name in variables])[variable]
    low, high = (
        torch.where(
            torch.from_numpy(is_fixed),
            observed,
            torch.tensor(scaler.apply(bound)[variable]).float(),
        )
        for bound in (scaler.low, scaler.high)
    )
    low, high = torch.minimum(low, observed), torch.maximum(high, observed)
    threshold = threshold or calibration.threshold

    def risk(logit: float) -> float:
        return float(calibration.risk(np.array(logit)))

    changed, logit = observations.counterfactual(
        fits, graph, low, high, lambda x: risk(x) < threshold
    )
    is_changed, clinical = (
        (changed != observed).numpy(),
        scaler.restore(changed.double().numpy(), variable),
    )
    return {
        "model": name,
        "risk": risk(bundle.predict(graph).mean()),
        "threshold": threshold,
        "attributions": _by_series(series, observations.attributions(fits, graph).numpy()),
        "changedRisk": risk(logit),
        "changed": _by_series(series, np.where(is_changed, clinical, series.values)),
    }


def _by_series(series: Series, values: np.ndarray) -> list[list[float]]:
    return [part.tolist() for part in np.split(values, series.starts[1:])]


def about_forecast(patient: Patient, origin: str | None) -> dict[str, Any]:
    """From the patient's latest origin, or their latest up to a given day."""
    try:
        origins = patient.rows.filter(pl.col("day") <= date.fromisoformat(origin or "9999-01-01"))
    except ValueError:
        raise UserError("--origin must be a date such as 2150-01-31.") from None
    if origins.is_empty():
        raise UserError(f"This patient's first forecast is on {patient.rows[0, 'day']}.")
    chosen, data = origins.row(-1, named=True), TensorFile(patient.tensors["daily"], "daily")
    rows = np.array([chosen["row"]])
    forecasts = with_bounds(patient.bundle, forecast_rows(patient.bundle, data, rows))
    history, reach = (
        data.contents["history_days"],
        1.25 * data.contents["horizon_days"].max().item(),
    )
    days = (
        pl.scan_parquet(patient.values, glob=False)
        .filter(record=chosen["record"])
        .with_columns(time=pl.col("day_of_record") - chosen["day_of_record"])
        .filter(pl.col("time").is_between(-2 * max(history, reach), reach))
        .collect()
    )
    windows, attention = data.at(rows).inputs, []
    for name, part in patient.bundle.parts.items():
        fits: list[Any] = part.fits(windows)
        if hasattr(fits[0], "attentions"):
            maps = torch.stack([fit.attention(windows) for fit in fits])
            attention.append({"model": name, "heads": maps.mean(dim=0)[-1].tolist()})
    return {
        "origin": str(chosen["day"]),
        "historyDays": history,
        "coverage": patient.bundle.calibration["coverage"],
        "forecasts": forecasts.drop("row", "by_seed").to_dicts(),
        "attention": attention,
        "series": [
            _series(patient, name, part["time"].to_numpy(), part["value"].to_numpy())
            for (name,), part in days.sort("concept", "time")
            .partition_by("concept", as_dict=True)
            .items()
        ],
    }
