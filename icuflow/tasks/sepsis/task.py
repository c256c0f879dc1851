"""The settings of a `sepsis` task."""

from typing import ClassVar, Literal

from icuflow.errors import UserError
from icuflow.pipeline.step_settings import Query
from icuflow.tasks.hourly.onsets import CrossingTask
from icuflow.tasks.planner import PlannedSource, TaskPlanner

_SET_BY_GIVEN_LABELS = (
    *("from_hour", "until_hour", "every_hours"),
    *("horizon_hours", "gap_hours", "after_onset_hours"),
)


class SepsisTask(CrossingTask):
    RESPONSES: ClassVar = ("on_antibiotic", "cultures_drawn")

    kind: Literal["sepsis"]
    concept: Literal["sepsis"] = "sepsis"
    at_least: Literal[1] = 1

    @property
    def event(self) -> str:
        return "Sepsis"

    def has_given_labels(self, source: PlannedSource) -> bool:
        return "given_labels" in source.tables

    def outcomes(self, planner: TaskPlanner, source: PlannedSource) -> Query:
        if not self.has_given_labels(source):
            return super().outcomes(planner, source)
        for name in _SET_BY_GIVEN_LABELS if planner.trains_on(source) else ():
            if getattr(self, name) != type(self).model_fields[name].default:
                raise UserError(
                    f"tasks.{planner.name}.{name}: {source.settings.traits.title} has its makers' "
                    "label for every row, so this cannot be set."
                )
        return Query(name="tasks/sepsis/given", parameters={}, tables={})

    def remarks(self, sources: list[PlannedSource]) -> list[str]:
        given = [source for source in sources if self.has_given_labels(source)]
        theirs = [
            f"In {title}, every row was predicted for, with its makers' label, which is 1 from 6 "
            "hours before the onset to the end of the record."
            for title in dict.fromkeys(source.settings.traits.title for source in given)
        ]
        return super().remarks(sources) * (len(given) < len(sources)) + theirs


KIND = SepsisTask
