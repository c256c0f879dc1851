"""The settings of a `length-of-stay` task."""

from dataclasses import replace
from typing import ClassVar, Literal

from pydantic import Field

from icuflow.errors import UserError
from icuflow.outcomes.number import NUMBER
from icuflow.pipeline.step_settings import Query
from icuflow.tasks.hourly.base import HourlyTask
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner

_NO_CAP = 10_000


class LengthOfStayTask(HourlyTask):
    OUTCOME: ClassVar = NUMBER
    COMPARATORS: ClassVar = {}

    kind: Literal["length-of-stay"]
    horizon_hours: float = Field(_NO_CAP, gt=0, le=_NO_CAP)
    gap_hours: Literal[0] = 0
    coverage: float = Field(0.9, gt=0, lt=1)

    @property
    def event(self) -> str:
        return "The end of the stay"

    @property
    def question(self) -> str:
        cap = f", up to {self.horizon_hours:g}" * (self.horizon_hours < _NO_CAP)
        return f"The hours left in the unit{cap}"

    def outcomes(self, planner: TaskPlanner, source: PlannedSource) -> Query:
        traits = source.settings.traits
        if source.has_labels and traits.has_cut_records:
            raise UserError(
                f"tasks.{planner.name}: {traits.title} does not record when a stay ends."
            )
        return Query(name="tasks/length_of_stay/ends", parameters={}, tables={})

    def prepare(self, planner: TaskPlanner) -> Prepared:
        settings = {"coverage": self.coverage, "least": 0, "most": self.horizon_hours}
        return replace(super().prepare(planner), alarms=None, calibration_settings=settings)


KIND = LengthOfStayTask
