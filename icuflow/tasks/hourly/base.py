"""The base of task kinds that ask, at every hour of a stay, whether an event comes soon."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from icuflow.outcomes.binary import BINARY
from icuflow.pipeline.step_settings import Alarms, Query, Wording
from icuflow.store.step import Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.hourly.features import plan_features
from icuflow.tasks.icu import IcuTask, tables_of
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner
from icuflow.tasks.settings import Names
from icuflow.tasks.windowed import CENSORING

with unimported():
    from icuflow.tasks.hourly.examples import build_hours

_STAYS = "tasks/hourly/stays"


class HourlyTask(IcuTask):
    MOMENT: ClassVar = ("hour", "predicted_at")
    ALSO_USUAL: ClassVar = ("hours_before_icu",)
    COMPARATORS: ClassVar = {name: name for name in ("sofa", "news2", "qsofa", "sirs")}

    models: Names = Field(("lightgbm", "gru"), min_length=1)
    window_hours: int = Field(24, ge=1, le=336)
    bin_hours: Literal[1] = 1
    look_back_hours: float = Field(6, ge=0, le=336)
    from_hour: int = Field(6, ge=1, le=10_000)
    until_hour: int = Field(168, ge=1, le=10_000)
    every_hours: int = Field(1, ge=1, le=10_000)
    horizon_hours: float = Field(6, gt=0, le=10_000)
    gap_hours: float = Field(0, ge=0, le=10_000)
    min_stay_hours: int = Field(0, ge=0, le=10_000)
    silence_hours: float = Field(6, ge=0)

    @model_validator(mode="after")
    def _has_hours(self) -> Self:
        if self.from_hour > self.until_hour:
            raise ValueError("from_hour is after until_hour")
        return self

    @property
    @abstractmethod
    def event(self) -> str:
        """As it would start a sentence."""

    @abstractmethod
    def outcomes(self, planner: TaskPlanner, source: PlannedSource) -> Query:
        """By stay: `event_hour`, `known_hour`, `is_recorded`, `is_settled`, `treated_hour`."""

    def has_given_labels(self, source: PlannedSource) -> bool:
        return False

    def plan_examples(self, planner: TaskPlanner, source: PlannedSource) -> Step:
        has_labels, is_given = source.has_labels, self.has_given_labels(source)
        chosen = self.selection(planner, source) if has_labels else None
        min_age = planner.min_age(source)
        rules = self.rules_of_stays(source, min_age) | {
            "bad_times": "no time of admission, or no sign of when the stay ended",
            "short": has_labels
            and self.min_stay_hours
            and f"left before hour {self.min_stay_hours} (min_stay_hours)",
            "left_early": not is_given and f"not in the unit at hour {self.from_hour} (from_hour)",
            "not_recorded": has_labels and f"no record that would show {self.event.lower()}",
            "already": not is_given
            and f"had the event by hour {self.from_hour + self.gap_hours * has_labels:g}",
        }
        settings = {"from_hour", "until_hour", "gap_hours", "min_stay_hours", "unit_type"}
        parameters: dict[str, Any] = self.model_dump(include=settings) | {
            "min_age": min_age,
            "hours_past_event": self.hours_past_event * has_labels,
            "states": source.states,
            "has_labels": has_labels,
            "is_cut": source.settings.traits.has_cut_records,
        }
        tables = tables_of(source, "events", *["given_labels"] * is_given)
        outcomes = self.outcomes(planner, source)
        applying = {code: text for code, text in rules.items() if isinstance(text, str)}
        does = call(
            build_hours,
            tables=paths(tables | {"chosen": chosen or tables["stays"]}),
            outcomes=outcomes,
            stays=Query(name=_STAYS, parameters=parameters, tables={}),
            timing={
                "from_hour": self.from_hour,
                "every_hours": self.every_hours,
                "reach_hours": self.gap_hours + self.horizon_hours,
                "window_hours": self.window_hours,
                "has_labels": has_labels,
                "is_number": self.OUTCOME is not BINARY,
            },
            screening=planner.screening(source, "ICU stays", self.ID_COLUMNS, applying),
        )
        description = f"The hours at which people are at risk,{self.which_stays}."
        return planner.examples(source, description, does, _STAYS, outcomes["name"])

    def prepare(self, planner: TaskPlanner) -> Prepared:
        alarms = Alarms(every_hours=self.every_hours, silence_hours=self.silence_hours)
        return plan_features(self, planner, self.look_back_hours, alarms)

    @property
    def question(self) -> str:
        if self.gap_hours:
            reach = self.gap_hours + self.horizon_hours
            return f"{self.event} between {self.gap_hours:g} and {reach:g} hours ahead"
        return f"{self.event} within {self.horizon_hours:g} hours"

    @property
    def hours_past_event(self) -> int:
        return 0

    def wording(self) -> Wording:
        every = "every hour" if self.every_hours == 1 else f"every {self.every_hours} hours"
        return Wording(
            question=f"{self.question}, predicted {every}",
            cohort=self.which_stays,
            inputs="the hour since admission, "
            + self.inputs_over(f"the stay so far, in windows of {self.window_hours} hours"),
            warning=None,
        )

    def remarks(self, sources: list[PlannedSource]) -> list[str]:
        return [
            f"Predictions ran from hour {self.from_hour} to {self.until_hour}, while the person "
            "was in the unit.",
            CENSORING,
        ]
