"""What the page about a patient's forecasts shows, in clinical units."""

from datetime import date
from typing import Any

import numpy as np
import polars as pl
import torch

from icuflow.errors import UserError
from icuflow.models.tensor_file import TensorFile
from icuflow.outcomes.forecast.rows import forecast_rows, with_bounds
from icuflow.outcomes.patient import Patient


def about_patient(patient: Patient) -> dict[str, Any]:
    """From the patient's latest origin, or their latest up to a given day."""
    try:
        origins = patient.rows.filter(
            pl.col("origin") <= date.fromisoformat(patient.origin or "9999-01-01")
        )
    except ValueError:
        raise UserError("--origin must be a date such as 2150-01-31.") from None
    if origins.is_empty():
        raise UserError(f"This patient's first forecast is on {patient.rows[0, 'origin']}.")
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
        "origin": str(chosen["origin"]),
        "historyDays": history,
        "coverage": patient.bundle.calibration["coverage"],
        "forecasts": forecasts.drop("row", "by_seed").to_dicts(),
        "attention": attention,
        "series": [
            patient.series(name, part["time"].to_numpy(), part["value"].to_numpy())
            for (name,), part in days.sort("concept", "time")
            .partition_by("concept", as_dict=True)
            .items()
        ],
    }
