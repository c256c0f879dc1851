"""The settings of an `aki` task."""

from typing import Literal

from pydantic import Field

from icuflow.tasks.hourly.onsets import CrossingTask


class AkiTask(CrossingTask):
    kind: Literal["aki"]
    concept: Literal["aki_stage"] = "aki_stage"
    at_least: int = Field(1, ge=1, le=3)

    @property
    def event(self) -> str:
        return f"Acute kidney injury of stage {self.at_least} or more"


KIND = AkiTask
