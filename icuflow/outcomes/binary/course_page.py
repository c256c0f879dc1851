"""What the page about a stay shows for an hourly task: the risk over time, with the treatments."""

from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from icuflow.models.tensor_file import TensorFile
from icuflow.outcomes.binary.scoring import log_odds
from icuflow.outcomes.patient import Patient
from icuflow.pipeline.features.scaling import read_scaler
from icuflow.pipeline.features.series import Series
from icuflow.pipeline.features.timeline import stays_of


def about_course(patient: Patient) -> dict[str, Any]:
    last_stay = pl.col("stay_id").sort_by("predicted_at").last()
    rows = patient.rows.filter(pl.col("stay_id") == last_stay)
    numbers, last = rows["row"].to_numpy().astype(np.int64), rows.row(-1, named=True)
    logits = log_odds(
        patient.bundle, lambda kind: TensorFile(patient.tensors[kind], kind).at(numbers).inputs
    )
    variables, _ = read_scaler(patient.scaling, "events")
    series = Series.read(patient.values, stays_of(rows), variables)
    times, values = (np.split(x, series.starts[1:]) for x in (series.elapsed, series.values))
    return {
        "course": {"times": rows["hour"].to_list(), "values": (100 * expit(logits)).tolist()},
        "threshold": patient.threshold or patient.bundle.calibration["threshold"],
        "eventHour": None
        if last["hours_to_event"] is None
        else last["hour"] + last["hours_to_event"],
        "series": [
            patient.series(name, times[n], values[n]) | {"isTreatment": name in patient.treatments}
            for n, name in enumerate(variables[variable] for variable in series.variable)
        ],
    }
