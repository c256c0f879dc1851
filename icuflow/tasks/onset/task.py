"""The settings of an `onset` task."""

from typing import Literal

from icuflow.tasks.hourly.onsets import CrossingTask


class OnsetTask(CrossingTask):
    kind: Literal["onset"]


KIND = OnsetTask
