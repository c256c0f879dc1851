"""The base of hourly task kinds whose event is a concept's first crossing of a bound."""

from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from icuflow.errors import UserError
from icuflow.pipeline.concepts.dictionary import available
from icuflow.pipeline.settings import Name
from icuflow.pipeline.step_settings import Query, Wording
from icuflow.tasks.hourly.base import HourlyTask
from icuflow.tasks.planner import PlannedSource, TaskPlanner


class CrossingTask(HourlyTask):
    RESPONSES: ClassVar[tuple[str, ...]] = ()
    """Concepts that show that clinicians have noticed already."""

    concept: Name
    at_least: float | None = None
    below: float | None = None
    after_onset_hours: int = Field(0, ge=0, le=10_000)

    @model_validator(mode="after")
    def _has_one_bound(self) -> Self:
        if (self.at_least is None) == (self.below is None):
            raise ValueError("give either at_least or below")
        if self.gap_hours and self.after_onset_hours:
            raise ValueError("give either gap_hours or after_onset_hours")
        return self

    @property
    def event(self) -> str:
        bound = (
            f"below {self.below:g}" if self.at_least is None else f"of at least {self.at_least:g}"
        )
        return f"A first {self.concept} {bound}"

    @property
    def hours_past_event(self) -> int:
        return self.after_onset_hours

    def wording(self) -> Wording:
        warning = (
            f"The {self.after_onset_hours} hours after an onset count as positive examples, so "
            "these figures are partly for recognising what has already happened."
        )
        return super().wording() | {"warning": warning if self.after_onset_hours else None}

    def remarks(self, sources: list[PlannedSource]) -> list[str]:
        ending = "Examples ended at the onset. Leaving the unit or dying first was no event."
        return super().remarks(sources) + [ending] * (not self.after_onset_hours)

    @classmethod
    def concepts_of_cohort(cls, settings: dict[str, Any]) -> set[str]:
        return super().concepts_of_cohort(settings) | {settings["concept"], *cls.RESPONSES}

    def outcomes(self, planner: TaskPlanner, source: PlannedSource) -> Query:
        traits = source.settings.traits
        is_fixed = source.has_labels and not traits.names_own_concepts
        if is_fixed and self.concept not in available(planner.dictionary, source.settings.origin):
            raise UserError(
                f"tasks.{planner.name}: {traits.title} has no {self.concept}, nor all that it "
                "would be derived from."
            )
        parameters = self.model_dump(include={"concept", "at_least", "below", "look_back_hours"})
        parameters |= {"is_state": self.concept in source.states, "responses": [*self.RESPONSES]}
        return Query(name="tasks/hourly/onsets", parameters=parameters, tables={})
