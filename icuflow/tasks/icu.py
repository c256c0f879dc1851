"""The base of task kinds that predict from a window of hours."""

import re
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from icuflow.pipeline.schemas import COMMON_TABLES
from icuflow.pipeline.settings import MOST_STEPS
from icuflow.pipeline.step_settings import Grid
from icuflow.store.step import Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.planner import PlannedSource, TaskPlanner
from icuflow.tasks.settings import Names
from icuflow.tasks.windowed import WindowedTask
from icuflow.tasks.yaib import with_yaib_rules

with unimported():
    from icuflow.pipeline.user_sql import select_stays


class IcuTask(WindowedTask):
    # In the ICU creatinine is unstable, so eGFR would only repeat it.
    UNUSUAL_CONCEPTS: ClassVar = ("egfr",)
    TAKES_FORMULAS: ClassVar = True
    COMPARATORS: ClassVar = {
        **{name: name for name in ("sofa", "saps2", "oasis", "news2")},
        "apache": "apache_risk",
    }
    SELECTION: ClassVar = "cohort_sql"

    models: Names = Field(("logistic", "lightgbm", "coi", "chirp", "mtand"), min_length=1)
    window_hours: int = Field(48, ge=1, le=336)
    bin_hours: float = Field(1, ge=0.25)
    stays: Literal["first", "all"] = "first"
    cohort_sql: str | None = None
    unit_type: bool = True

    @model_validator(mode="before")
    @classmethod
    def _may_follow_yaib(cls, given: Any) -> Any:
        is_yaib = isinstance(given, dict) and given.get("rules") == "yaib"
        return with_yaib_rules(given) if is_yaib else given

    @model_validator(mode="after")
    def _has_whole_steps(self) -> Self:
        if abs(self.steps * self.bin_hours - self.window_hours) > 1e-9 or self.steps > MOST_STEPS:
            raise ValueError(f"bin_hours must divide window_hours into at most {MOST_STEPS} steps")
        return self

    @property
    def steps(self) -> int:
        return round(self.window_hours / self.bin_hours)

    @property
    def own_queries(self) -> list[str | None]:
        return [self.cohort_sql]

    @property
    def label_query(self) -> str | None:
        return None

    @property
    def named_by_label(self) -> set[str]:
        quoted = set(re.findall(r"'([\w-]+)'", self.label_query or ""))
        return quoted - {*(self.concepts or ()), *self.trusted_inputs}

    @property
    def further_tables(self) -> set[str]:
        words = re.findall(r"\w+", " ".join(filter(None, self.own_queries)).lower())
        return set(words) & set(COMMON_TABLES)

    @property
    def categories(self) -> list[str]:
        return ["sex", "unit_type"] if self.unit_type else ["sex"]

    @property
    def which_stays(self) -> str:
        """Follows "We studied 100 people in MIMIC-IV"."""
        stays = "their first ICU stay" if self.stays == "first" else "each ICU stay"
        return f" at {stays}" + " among those that a query selected" * bool(self.cohort_sql)

    def rules_of_stays(self, source: PlannedSource, min_age: float) -> dict[str, object]:
        """Those that apply are text. Without labels, any stay of a person will do."""
        is_chosen, is_first = self.cohort_sql, self.stays == "first"
        return {
            "step_down": "a step-down stay",
            "not_chosen": source.has_labels and is_chosen and "not selected by cohort_sql",
            "not_first": source.has_labels and is_first and "not the person's first ICU stay",
            "age_unknown": "age unknown",
            "too_young": f"younger than {min_age:g} (min_age)",
        }

    def inputs_over(self, span: str) -> str:
        unit = ", the type of unit" * self.unit_type
        return f"age, sex{unit} and {{variables}} variables over {span}"

    def grid(self) -> Grid:
        return Grid(
            stem="hourly",
            key="stay_id",
            unit="hour",
            length=self.window_hours,
            width=self.bin_hours,
            steps=self.steps,
        )

    def selection(self, planner: TaskPlanner, source: PlannedSource) -> Step | None:
        if not self.cohort_sql:
            return None
        tables = paths(tables_of(source, *self.further_tables))
        does = call(select_stays, tables=tables, query=self.cohort_sql)
        path = f"{source.name}/selected.parquet"
        return planner.step(path, "The stays that `cohort_sql` takes.", does, layer="cohort")


def tables_of(source: PlannedSource, *further: str) -> dict[str, Step]:
    return {name: x for name, x in source.tables.items() if name in ("patients", "stays", *further)}
