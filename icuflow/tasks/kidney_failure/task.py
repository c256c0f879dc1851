"""The settings and steps of a `kidney-failure` task."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

from pydantic import Field

from icuflow.errors import UserError
from icuflow.pipeline.step_settings import Grid, Wording
from icuflow.store.step import Call, Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks import kidney
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner
from icuflow.tasks.settings import Days, Names
from icuflow.tasks.windowed import CENSORING, WindowedTask

with unimported():
    from icuflow.pipeline.examples import build_examples
    from icuflow.tasks.kidney_failure.observations import build_visit_observations


class FailureTask(WindowedTask):
    ID_COLUMNS: ClassVar = ("subject_id",)
    MOMENT: ClassVar = ("predicted_on",)
    NO_CANDIDATE: ClassVar = kidney.NO_CANDIDATE
    USUAL_CONCEPTS: ClassVar = kidney.CONCEPTS
    LABEL_CONCEPTS: ClassVar = ("egfr",)

    kind: Literal["kidney-failure"]
    models: Names = Field(("logistic", "lightgbm", "coi"), min_length=1)
    visits: int = Field(8, ge=1, le=120)
    days_per_visit: Days = 91
    min_visits: int = Field(2, ge=1)
    horizon_days: Days = 730
    low_egfr_is_failure: bool = True

    @property
    def further_tables(self) -> set[str]:
        return {"conditions"}

    def grid(self) -> Grid:
        return Grid(
            stem="visits",
            key="example",
            unit="visit",
            length=self.visits,
            width=1,
            steps=self.visits,
        )

    def plan_examples(self, planner: TaskPlanner, source: PlannedSource) -> Step:
        if not source.settings.traits.has_follow_up:
            kind = source.settings.origin
            raise UserError(f"tasks.{planner.name}: icuflow finds no follow-up in {kind}.")
        min_age = planner.min_age(source)
        rules = {
            "not_eligible": f"never measured while at risk and {min_age:g}+ (min_age)",
            "has_failure": "kidney failure by the last visit",
            "died": "died by the last visit",
            "few_visits": f"measured at fewer than {self.min_visits} visits (min_visits)",
        }
        if source.has_labels:
            rules["censored"] = (
                "outcome unknown, or follow-up ends before the horizon (horizon_days)"
            )
        else:
            rules["too_recent"] = "not yet at the last visit"
        settings = {"visits", "days_per_visit", "min_visits", "horizon_days", "low_egfr_is_failure"}
        parameters = self.model_dump(include=settings)
        parameters |= {"min_age": min_age, "needs_diagnosis": kidney.has_diagnoses(source)}
        tables = {name: source.tables[name] for name in ("events", "patients", "conditions")}
        tables["daily"] = kidney.daily_table(planner, source, "mean")
        screening = planner.screening(source, "people with measurements", self.ID_COLUMNS, rules)
        query = "tasks/kidney_failure/examples"
        does = call(
            build_examples,
            tables=paths(tables),
            query=query,
            parameters=parameters,
            screening=screening,
            id_alias="example",
        )
        description = (
            "People with CKD or at risk who are free of kidney failure after their visits."
        )
        return planner.examples(source, description, does, query)

    def observe(
        self, planner: TaskPlanner, source: PlannedSource, examples: Step
    ) -> tuple[Call, tuple[str, ...]]:
        daily, conditions = kidney.daily_table(planner, source, "mean"), source.tables["conditions"]
        tables = paths({"daily": daily, "conditions": conditions, "examples": examples})
        flags = kidney.flags(planner) if kidney.has_diagnoses(source) else []
        does = call(
            build_visit_observations,
            tables=tables,
            visits=self.visits,
            days_per_visit=self.days_per_visit,
            flags=flags,
        )
        return does, ("tasks/kidney_failure/observations",)

    def prepare(self, planner: TaskPlanner) -> Prepared:
        prepared = super().prepare(planner)
        copies = [
            kidney.copy_for_users(
                planner, f"{s.name}/daily.parquet", kidney.daily_table(planner, s, "mean")
            )
            for s in planner.sources
        ]
        return replace(prepared, for_users=[*prepared.for_users, *copies], step_width=None)

    def wording(self) -> Wording:
        visits = f"{self.visits} visits"
        return Wording(
            question=f"Kidney failure within {self.horizon_days:,} days after {visits}",
            cohort=kidney.COHORT,
            inputs=f"age, sex and {{variables}} variables over {visits} "
            f"of {self.days_per_visit} days",
            warning=None,
        )

    def remarks(self, sources: list[PlannedSource]) -> list[str]:
        return [CENSORING]

    @classmethod
    def as_in_format_1(cls, settings: dict[str, Any], scaling: dict[str, Any]) -> dict[str, Any]:
        return super().as_in_format_1(settings, scaling) | {"low_egfr_is_failure": False}


KIND = FailureTask
