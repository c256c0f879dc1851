"""The settings and steps of an `icu-mortality` task."""

import re
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, computed_field, model_validator

from icuflow.errors import UserError
from icuflow.pipeline.schemas import COMMON_TABLES, ESTIMATE
from icuflow.pipeline.settings import MOST_STEPS
from icuflow.pipeline.step_settings import Gate, Grid, Query, Wording
from icuflow.store.schema import Schema
from icuflow.store.step import Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.icu_mortality.rules import Criteria, candidates_of, rules_of
from icuflow.tasks.planner import PlannedSource, Prepared, TaskPlanner
from icuflow.tasks.settings import Names
from icuflow.tasks.windowed import WindowedTask

with unimported():
    from icuflow.tasks.icu_mortality.examples import build_stays, select_stays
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


class MortalityTask(WindowedTask):
    # In the ICU creatinine is unstable, so eGFR would only repeat it.
    UNUSUAL_CONCEPTS: ClassVar = ("egfr",)
    TAKES_FORMULAS: ClassVar = True
    COMPARATORS: ClassVar = {
        **{name: name for name in ("sofa", "saps2", "oasis", "news2")},
        "apache": "apache_risk",
    }
    LABEL_SETTINGS: ClassVar = ("label_sql", "shortest_stay_hours")
    SELECTION: ClassVar = "cohort_sql"

    kind: Literal["icu-mortality"]
    models: Names = Field(("logistic", "lightgbm", "coi", "chirp", "mtand"), min_length=1)
    window_hours: int = Field(48, ge=1, le=336)
    look_back_hours: float = Field(6, ge=0, le=336)
    bin_hours: float = Field(1, ge=0.25)
    cohort: Literal["in-unit", "coi-paper"] = "in-unit"
    min_stay_hours: int | None = Field(None, ge=0, le=10_000)
    outcome: Literal["hospital", "icu", "30-day"] = "hospital"
    cohort_sql: str | None = None
    label_sql: str | None = None
    unit_type: bool = True

    @model_validator(mode="before")
    @classmethod
    def _expands_the_papers_variables(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("concepts") == "coi-paper":
            return {"unit_type": False, **given, "concepts": _COI_CONCEPTS}
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if abs(self.steps * self.bin_hours - self.window_hours) > 1e-9 or self.steps > MOST_STEPS:
            raise ValueError(f"bin_hours must divide window_hours into at most {MOST_STEPS} steps")
        if self.cohort == "coi-paper" and self.min_stay_hours:
            raise ValueError("the cohort 'coi-paper' has no min_stay_hours")
        if self.label_sql and self.outcome != "hospital":
            raise ValueError("give either outcome or label_sql")
        return self

    @property
    def follows_a_paper(self) -> bool:
        return self.cohort == "coi-paper" or super().follows_a_paper

    @property
    def steps(self) -> int:
        return round(self.window_hours / self.bin_hours)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def shortest_stay_hours(self) -> int:
        usual = 0 if self.cohort == "coi-paper" else self.window_hours
        return usual if self.min_stay_hours is None else self.min_stay_hours

    @property
    def named_by_label(self) -> set[str]:
        quoted = set(re.findall(r"'([\w-]+)'", self.label_sql or ""))
        return quoted - {*(self.concepts or ()), *self.trusted_inputs}

    @property
    def further_tables(self) -> set[str]:
        queries = f"{self.cohort_sql} {self.label_sql}".lower()
        return set(re.findall(r"\w+", queries)) & set(COMMON_TABLES)

    @property
    def categories(self) -> list[str]:
        return ["sex", "unit_type"] if self.unit_type else ["sex"]

    @property
    def may_leak(self) -> bool:
        return self.cohort == "coi-paper"

    def grid(self) -> Grid:
        return Grid(
            stem="hourly",
            key="stay_id",
            unit="hour",
            length=self.window_hours,
            width=self.bin_hours,
            steps=self.steps,
        )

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
        tables = _tables(source, *further, *["events"] * criteria["takes_open_stays"])
        return planner.examples(
            source,
            "People at their first ICU stay, alive and in the unit when the window ends."
            if self.shortest_stay_hours >= self.window_hours
            else "People at their first ICU stay, which may end within the window.",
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
            return replace(prepared, selection=self._selection(planner, source))
        audit = planner.step(
            "evaluation/leakage.parquet",
            "What the length of a record gives away, in our cohort and among all first stays.",
            call(
                audit_leakage,
                tables=paths(_tables(source, "events", *self.further_tables)),
                criteria=self._criteria(planner, source),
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

    def _selection(self, planner: TaskPlanner, source: PlannedSource) -> Step | None:
        if not self.cohort_sql:
            return None
        tables = paths(_tables(source, *self.further_tables))
        does = call(select_stays, tables=tables, query=self.cohort_sql)
        return planner.step("selected.parquet", "The stays that `cohort_sql` takes.", does)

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
            outcome=self.outcome,
            cohort_sql=self.cohort_sql if source.has_labels else None,
            label_sql=self.label_sql,
        )

    def wording(self) -> Wording:
        outcome = "The study's own label" if self.label_sql else _OUTCOMES[self.outcome]
        hours, window = self.shortest_stay_hours, self.window_hours
        chosen = " among those that a query selected" if self.cohort_sql else ""
        staying = f", alive and in the unit at hour {hours}" if hours else ", however short"
        span = f"the first {window} hours, in steps of {self.bin_hours:g} h"
        if self.look_back_hours:
            span += f", and the {self.look_back_hours:g} hours before admission"
        return Wording(
            question=f"{outcome}, predicted at hour {window} of the first ICU stay",
            cohort=f" at their first ICU stay{chosen}{staying}",
            inputs=f"age, sex{', the type of unit' * self.unit_type} "
            f"and {{variables}} variables over {span}",
            warning=_WARNING if hours < window else None,
        )

    @classmethod
    def as_in_format_1(cls, settings: dict[str, Any], scaling: dict[str, Any]) -> dict[str, Any]:
        # By default eGFR was an input, if the source was a table or a MEDS dataset.
        inputs = list(scaling["events"]) if "egfr" in scaling["events"] else None
        changes = {"look_back_hours": 0, "concepts": settings["concepts"] or inputs}
        return super().as_in_format_1(settings, scaling) | changes


def _tables(source: PlannedSource, *further: str) -> dict[str, Step]:
    return {name: x for name, x in source.tables.items() if name in ("patients", "stays", *further)}


KIND = MortalityTask
