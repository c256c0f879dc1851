"""The settings and steps of a `custom` task."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, ValidationInfo, ValidatorFunctionWrapHandler, model_validator

from icuflow.errors import UserError
from icuflow.outcomes.number import NUMBER
from icuflow.pipeline.settings import Name
from icuflow.pipeline.sources import locate
from icuflow.pipeline.sources.source_settings import Folder
from icuflow.pipeline.step_settings import Grid, Wording
from icuflow.store.step import RawTable, Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.icu import IcuTask, tables_of
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner

with unimported():
    from icuflow.tasks.custom.examples import build_own_examples
    from icuflow.tasks.custom.labels import query_labels, read_labels


class _OwnLabelsTask(IcuTask):
    LABEL_SETTINGS: ClassVar = ("examples_sql",)
    TIMES: ClassVar = "labels"

    kind: Literal["custom"]
    # A path belongs in no bundle or report.
    labels: Folder | dict[Name, Folder] | None = Field(None, exclude=True)
    examples_sql: str | None = None
    label_type: Literal["binary", "number"] = "binary"
    question: str = Field("The study's own label", max_length=300)
    stays: Literal["all"] = "all"

    @property
    def own_queries(self) -> list[str | None]:
        return [self.cohort_sql, self.examples_sql]

    @property
    def label_query(self) -> str | None:
        return self.examples_sql

    def grid(self) -> Grid:
        return super().grid() | {"key": "example"}

    def plan_examples(self, planner: TaskPlanner, source: PlannedSource) -> Step:
        min_age = planner.min_age(source)
        rules = {
            "unknown": "the source has no such person",
            "dead": "had died by the prediction time",
            "age_unknown": "age unknown",
            "too_young": f"younger than {min_age:g} (min_age)",
        } | ({"no_label": "no label"} if source.has_labels else {})
        if chosen := self.selection(planner, source):
            rules["not_chosen"] = "not in a stay that cohort_sql selects"
        does = call(
            build_own_examples,
            labels=self._labels(planner, source).path,
            tables=paths(tables_of(source) | {"chosen": chosen or source.tables["stays"]}),
            parameters=self.model_dump(include={"window_hours", "unit_type"})
            | {"min_age": min_age},
            is_number=self.label_type == "number",
            screening=planner.screening(source, "examples", self.ID_COLUMNS, rules),
        )
        return planner.examples(source, "The study's own examples.", does, "tasks/custom/examples")

    def _labels(self, planner: TaskPlanner, source: PlannedSource) -> Step:
        where, label_type = f"tasks.{planner.name}", self.label_type if source.has_labels else None
        if bool(self.labels) == bool(self.examples_sql):
            raise UserError(f"{where}: give either labels or examples_sql.")
        if self.examples_sql:
            tables = paths(tables_of(source, *self.further_tables))
            does = call(query_labels, tables=tables, query=self.examples_sql)
        else:
            first = planner.sources[0].name
            files = {first: self.labels} if isinstance(self.labels, Path) else self.labels or {}
            if source.name not in files:
                raise UserError(
                    f'{where}: give each source its own, as labels.{source.name} = "…".'
                )
            name = f"raw/{source.name}/labels_of_{planner.name}"
            does = call(
                read_labels,
                raw=RawTable(name, partial(locate.label_files, files[source.name])).files,
                label_type=label_type,
                time_unit=source.settings.time_unit,
                saved_as=source.settings.model_dump(include={"encoding", "timezone"}),
            )
        path = f"{source.name}/labels.parquet"
        return planner.step(path, "Whom to predict for, when, and the label.", does, layer="cohort")

    def wording(self) -> Wording:
        span = f"the last {self.window_hours} hours, in steps of {self.bin_hours:g} h"
        return Wording(
            question=self.question,
            cohort=", at the times that the study gave",
            inputs=self.inputs_over(span),
            warning=None,
        )


class _NumberTask(_OwnLabelsTask):
    OUTCOME: ClassVar = NUMBER
    COMPARATORS: ClassVar = {}

    coverage: float = Field(0.9, gt=0, lt=1)

    def prepare(self, planner: TaskPlanner) -> Prepared:
        return replace(super().prepare(planner), calibration_settings={"coverage": self.coverage})


class CustomTask(_OwnLabelsTask):
    @model_validator(mode="wrap")
    @classmethod
    def _may_be_a_number(
        cls, given: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        if isinstance(given, dict) and given.get("label_type") == "number":
            return _NumberTask.model_validate(given, context=info.context)
        return validate(given)


KIND = CustomTask
