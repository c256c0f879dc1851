"""A patient's predictions over time, with their treatments and measurements."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from icuflow.models.inputs import Inputs
from icuflow.models.tensor_file import TensorFile
from icuflow.outcomes.patient import Patient
from icuflow.pipeline.features.scaling import read_scaler
from icuflow.pipeline.features.series import Series
from icuflow.pipeline.features.timeline import stays_of


@dataclass(frozen=True)
class Course:
    patient: Patient
    rows: pl.DataFrame
    """For an hourly task, the examples of their last stay. For any other, their last example."""

    @classmethod
    def of(cls, patient: Patient) -> Course:
        last = patient.rows.sort("predicted_at").tail(1)
        of_stay = patient.rows.join(last, "stay_id", "semi", maintain_order="left")
        return cls(patient, of_stay if patient.is_hourly else last)

    def inputs(self, representation: str) -> Inputs:
        data = TensorFile(self.patient.tensors[representation], representation)
        found: Inputs = data.at(self.rows["row"].to_numpy().astype(np.int64)).for_scoring
        return found

    def page(self, **predictions: Any) -> dict[str, Any]:
        patient, rows = self.patient, self.rows
        assert patient.grid
        variables, _ = read_scaler(patient.scaling, "events")
        series = Series.read(
            patient.values, stays_of(rows) if patient.is_hourly else rows, variables
        )
        times, values = (np.split(x, series.starts[1:]) for x in (series.elapsed, series.values))
        hours = rows["hour"].to_list() if patient.is_hourly else [patient.grid["length"]]
        since = "admission" if patient.is_hourly else "the start of the window"
        return {
            "course": {"times": hours, "since": since, **predictions},
            "series": [
                patient.series(name, times[n], values[n])
                | {"isTreatment": name in patient.treatments}
                for n, name in enumerate(variables[variable] for variable in series.variable)
            ],
        }
