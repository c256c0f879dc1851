"""The settings and steps of an `icu-mortality` task."""

from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, ValidatorFunctionWrapHandler, computed_field, model_validator

from icuflow.errors import UserError
from icuflow.pipeline.schemas import ESTIMATE
from icuflow.pipeline.step_settings import Gate, Query, Wording
from icuflow.store.schema import Schema
from icuflow.store.step import Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.icu import IcuTask, tables_of
from icuflow.tasks.icu_mortality.hourly import HourlyMortalityTask
from icuflow.tasks.icu_mortality.rules import Criteria, candidates_of, rules_of
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner

with unimported():
    from icuflow.tasks.icu_mortality.examples import build_stays
    from icuflow.tasks.icu_mortality.leakage_audit import audit_leakage
    from icuflow.tasks.icu_mortality.leakage_section import leakage_section

# Table 7 of the Chain-of-Influence paper, which adds age and sex. Its share of missing pressures
# is that of the cuff.
_COI_CONCEPTS = (
    *("heart_rate", "systolic_cuff", "diastolic_cuff", "mean_cuff", "respiratory_rate"),
    *("temperature", "spo2", "creatinine", "glucose", "sodium", "potassium", "hematocrit", "wbc"),
)
_OUTCOMES = {
    "hospital": "Death in hospital",
    "icu": "Death in the ICU",
    "30-day": "Death within 30 days of ICU admission",
}
_WARNING = (
    "Stays may end within the window, so the inputs partly show the outcome and these figures are "
    "too good. See the leakage audit."
)

LEAKAGE = Schema(
    "the AUROC of the leakage audit's model",
    {
        "cohort": ("text", "`stays that last` or `all first stays`"),
        "inputs": ("text", "`record length` or `all inputs`"),
        **ESTIMATE,
        "stays": ("integer", "In that cohort"),
    },
)


class MortalityTask(IcuTask):
    LABEL_SETTINGS: ClassVar = ("label_sql", "shortest_stay_hours")

    kind: Literal["icu-mortality"]
    look_back_hours: float = Field(6, ge=0, le=336)
    cohort: Literal["in-unit", "coi-paper"] = "in-unit"
    min_stay_hours: int | None = Field(None, ge=0, le=10_000)
    outcome: Literal["hospital", "icu", "30-day"] = "hospital"
    label_sql: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _expands_the_papers_variables(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("concepts") == "coi-paper":
            return {"unit_type": False, **given, "concepts": _COI_CONCEPTS}
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.cohort == "coi-paper" and self.min_stay_hours:
            raise ValueError("the cohort 'coi-paper' has no min_stay_hours")
        if self.label_sql and self.outcome != "hospital":
            raise ValueError("give either outcome or label_sql")
        return self

    # It comes last, so that it wraps the other validators.
    @model_validator(mode="wrap")
    @classmethod
    def _may_be_hourly(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        is_hourly = isinstance(given, dict) and "every_hours" in given
        return HourlyMortalityTask.model_validate(given) if is_hourly else validate(given)

    @property
    def follows_a_paper(self) -> bool:
        return self.cohort == "coi-paper" or super().follows_a_paper

    @computed_field  # type: ignore[prop-decorator]
    @property
    def shortest_stay_hours(self) -> int:
        usual = 0 if self.cohort == "coi-paper" else self.window_hours
        return usual if self.min_stay_hours is None else self.min_stay_hours

    @property
    def label_query(self) -> str | None:
        return self.label_sql

    @property
    def own_queries(self) -> list[str | None]:
        return [self.cohort_sql, self.label_sql]

    @property
    def may_leak(self) -> bool:
        return self.cohort == "coi-paper"

    def gate(self, planner: TaskPlanner, source: PlannedSource) -> Gate:
        return super().gate(planner, source) | {"look_back_hours": self.look_back_hours}

    def plan_examples(self, planner: TaskPlanner, source: PlannedSource) -> Step:
        traits, criteria = source.settings.traits, self._criteria(planner, source)
        if source.has_labels and self.outcome not in traits.outcomes:
            where = f"tasks.{planner.name}.outcome"
            raise UserError(f"{where}: {traits.title} does not record {self.outcome!r}.")
        screening = planner.screening(
            source, "ICU stays", self.ID_COLUMNS, rules_of(criteria, source.has_labels)
        )
        further = self.further_tables if source.has_labels else set()
        tables = tables_of(source, *further, *["events"] * criteria["takes_open_stays"])
        return planner.examples(
            source,
            f"People{self.which_stays}, alive and in the unit when the window ends."
            if self.shortest_stay_hours >= self.window_hours
            else f"People{self.which_stays}, which may end within the window.",
            call(
                build_stays,
                tables=paths(tables),
                criteria=criteria,
                screening=screening,
                keeps_unit_type=self.unit_type,
            ),
            "tasks/icu_mortality/examples",
        )

    def prepare(self, planner: TaskPlanner) -> Prepared:
        source, prepared = planner.sources[0], super().prepare(planner)
        if not source.has_labels:
            return replace(prepared, selection=self.selection(planner, source))
        audit = planner.step(
            "evaluation/leakage.parquet",
            "What the length of a record gives away, in our cohort and among all first stays.",
            call(
                audit_leakage,
                tables=paths(tables_of(source, "events", *self.further_tables)),
                criteria=self._criteria(planner, source) | {"takes_later_stays": False},
                gate=self.gate(planner, source),
                choice=planner.choice(source),
            ),
            layer="results",
            schema=LEAKAGE,
            sql=(
                "tasks/icu_mortality/examples",
                "features/observations",
                "tasks/icu_mortality/record",
                "macros",
            ),
        )
        return replace(prepared, audit=audit, section=leakage_section)

    def candidates(self, planner: TaskPlanner, source: PlannedSource) -> Query:
        return candidates_of(self._criteria(planner, source))

    def _criteria(self, planner: TaskPlanner, source: PlannedSource) -> Criteria:
        hours = self.shortest_stay_hours
        takes_open_stays = not source.has_labels or source.settings.traits.may_lack_outtime
        return Criteria(
            window_hours=self.window_hours,
            # How long a stay will go on is unknown to whoever scores it.
            min_stay_hours=hours if source.has_labels else min(hours, self.window_hours),
            min_age=planner.min_age(source),
            takes_open_stays=takes_open_stays,
            states=source.states * takes_open_stays,
            takes_later_stays=self.stays == "all",
            outcome=self.outcome,
            cohort_sql=self.cohort_sql if source.has_labels else None,
            label_sql=self.label_sql,
        )

    def wording(self) -> Wording:
        outcome = "The study's own label" if self.label_sql else _OUTCOMES[self.outcome]
        hours, window = self.shortest_stay_hours, self.window_hours
        stay = "the first ICU stay" if self.stays == "first" else "an ICU stay"
        staying = f", alive and in the unit at hour {hours}" if hours else ", however short"
        span = f"the first {window} hours, in steps of {self.bin_hours:g} h"
        if self.look_back_hours:
            span += f", and the {self.look_back_hours:g} hours before admission"
        return Wording(
            question=f"{outcome}, predicted at hour {window} of {stay}",
            cohort=self.which_stays + staying,
            inputs=self.inputs_over(span),
            warning=_WARNING if hours < window else None,
        )

    @classmethod
    def as_in_format_1(cls, settings: dict[str, Any], scaling: dict[str, Any]) -> dict[str, Any]:
        # By default eGFR was an input, if the source was a table or a MEDS dataset.
        inputs = list(scaling["events"]) if "egfr" in scaling["events"] else None
        changes = {"look_back_hours": 0, "concepts": settings["concepts"] or inputs}
        return super().as_in_format_1(settings, scaling) | changes


KIND = MortalityTask
