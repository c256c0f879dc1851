"""An `icu-mortality` task with `every_hours`."""

from typing import Literal

from pydantic import Field

from icuflow.errors import UserError
from icuflow.pipeline.step_settings import Query
from icuflow.tasks.hourly.base import HourlyTask
from icuflow.tasks.planner import PlannedSource, TaskPlanner


class HourlyMortalityTask(HourlyTask):
    kind: Literal["icu-mortality"]
    horizon_hours: float = Field(24, gt=0, le=10_000)
    outcome: Literal["hospital", "icu"] = "hospital"

    @property
    def event(self) -> str:
        return "Death in the ICU" if self.outcome == "icu" else "Death in hospital"

    def outcomes(self, planner: TaskPlanner, source: PlannedSource) -> Query:
        traits = source.settings.traits
        if source.has_labels and (traits.has_cut_records or self.outcome not in traits.outcomes):
            raise UserError(
                f"tasks.{planner.name}: {traits.title} does not record the time of a death "
                f"for the outcome {self.outcome!r}."
            )
        parameters = {"outcome": self.outcome}
        return Query(name="tasks/icu_mortality/deaths", parameters=parameters, tables={})
