"""The settings and steps of a `readmission` task."""

from dataclasses import replace
from typing import Literal

from pydantic import Field

from icuflow.errors import UserError
from icuflow.pipeline.step_settings import Wording
from icuflow.store.step import Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.icu import IcuTask, tables_of
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner
from icuflow.tasks.windowed import CENSORING

with unimported():
    from icuflow.pipeline.examples import build_examples


class ReadmissionTask(IcuTask):
    kind: Literal["readmission"]
    horizon_hours: int = Field(72, ge=1, le=10_000)

    def plan_examples(self, planner: TaskPlanner, source: PlannedSource) -> Step:
        traits, min_age = source.settings.traits, planner.min_age(source)
        has_discharges = "icu" in traits.outcomes or source.settings.patients.discharged
        if source.has_labels and not has_discharges:
            raise UserError(
                f"tasks.{planner.name}: {traits.title} does not record what follows a stay in the "
                "unit: later stays, and the discharge from hospital. A table names the latter's "
                "column with patients.discharged."
            )
        chosen = self.selection(planner, source) if source.has_labels else None
        rules = self.rules_of_stays(source, min_age) | {
            "bad_times": "not yet discharged from the unit, or times missing or reversed",
            "died": "died in the unit",
            "censored": source.has_labels and "record ends, or outcome unknown, within the horizon",
        }
        applying = {code: text for code, text in rules.items() if isinstance(text, str)}
        query, tables = "tasks/readmission/examples", tables_of(source, "events")
        does = call(
            build_examples,
            tables=paths(tables | {"chosen": chosen or tables["stays"]}),
            query=query,
            parameters=self.model_dump(include={"window_hours", "horizon_hours", "unit_type"})
            | {"min_age": min_age, "states": source.states},
            screening=planner.screening(source, "ICU stays", self.ID_COLUMNS, applying),
        )
        return planner.examples(source, f"People{self.which_stays}, leaving it alive.", does, query)

    def prepare(self, planner: TaskPlanner) -> Prepared:
        source, prepared = planner.sources[0], super().prepare(planner)
        selection = None if source.has_labels else self.selection(planner, source)
        return replace(prepared, selection=selection)

    def wording(self) -> Wording:
        return Wording(
            question=f"A return to the ICU, or death in hospital, within {self.horizon_hours} "
            "hours, predicted on leaving the unit",
            cohort=f"{self.which_stays}, if they left the unit alive",
            inputs=self.inputs_over(
                f"the last {self.window_hours} hours, in steps of {self.bin_hours:g} h"
            ),
            warning=None,
        )

    def remarks(self, sources: list[PlannedSource]) -> list[str]:
        return ["A live discharge from hospital counted as no event.", CENSORING]


KIND = ReadmissionTask
