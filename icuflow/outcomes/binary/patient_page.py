"""What the page about a patient's risk shows, in clinical units."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from scipy.special import expit

from icuflow.models.calibration import Calibration
from icuflow.models.explanations import observations
from icuflow.models.explanations.influence import Influence
from icuflow.models.tensor_file import TensorFile
from icuflow.outcomes.binary.scoring import log_odds
from icuflow.outcomes.course import Course
from icuflow.outcomes.patient import Patient
from icuflow.pipeline.features.scaling import read_scaler
from icuflow.pipeline.features.series import Series
from icuflow.training.bundle import Bundle

# A fraction of a flag means nothing, and nobody's height changes.
_FIXED_UNITS = ("flag", "cm")


def _over_time(patient: Patient) -> dict[str, Any]:
    course = Course.of(patient)
    return course.page(
        values=(100 * expit(log_odds(patient.bundle, course.inputs))).tolist(),
        threshold=100 * (patient.threshold or patient.bundle.calibration["threshold"]),
        eventHour=(course.rows["hour"] + course.rows["hours_to_event"])[-1],
    )


def about_patient(patient: Patient) -> dict[str, Any]:
    if patient.is_hourly:
        return _over_time(patient)
    threshold, grid = patient.threshold, patient.grid
    assert grid
    variables, _ = read_scaler(patient.scaling, "events")
    patient = replace(patient, rows=patient.rows.sort("predicted_at").tail(1))  # of their stays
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
        "unit": grid["unit"],
        "length": grid["length"],
        "width": grid["width"],
        "influences": [],
        "graphs": [],
        "series": [
            patient.series(variables[variable], times[n], values[n]) | {"riskWithout": without[n]}
            for n, variable in enumerate(series.variable)
        ],
    }
    for name, part in patient.bundle.parts.items():
        inputs, contents = copies(part.representation), file(part.representation).contents
        fits = part.fits(inputs)
        if hasattr(fits[0], "contributions"):
            data["influences"].append(_influence(name, Influence.of(fits, inputs), contents))
        elif part.entry.is_explained and len(measured):
            data["graphs"].append(_graph(name, part, inputs, patient, series, threshold))
    return data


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
