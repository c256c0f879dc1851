"""The steps of an `icu-mortality` task."""

from typing import Any

from icuflow.errors import UserError
from icuflow.pipeline.sources.layout import layout_of
from icuflow.pipeline.store.step import Step
from icuflow.pipeline.task_settings import MortalityTask
from icuflow.workflow.classification import prepare_classification
from icuflow.workflow.tasks import Prepared, TaskPlanner

_OUTCOMES = {
    "hospital": "Death in hospital",
    "icu": "Death in the ICU",
    "30-day": "Death within 30 days of ICU admission",
}


def prepare_mortality(
    planner: TaskPlanner, task: MortalityTask, sources: dict[str, dict[str, Step]]
) -> Prepared:
    tables = {}
    for source in planner.sources:
        common, layout = sources[source], layout_of(planner.study.sources[source].origin)
        if task.outcome not in layout.outcomes and not planner.is_scoring:
            raise UserError(
                f"tasks.{planner.name}.outcome: {layout.title} does not record {task.outcome!r}."
            )
        needed = task.queried_tables | ({"events"} if _takes_open_stays(planner, source) else set())
        cohort = planner.cohort_step(
            source,
            "People at their first ICU stay, alive and in the unit when the window ends."
            if task.shortest_stay_hours >= task.window_hours
            else "People at their first ICU stay, which may end within the window.",
            _rules(planner, task, source) | {"keeps_unit_type": task.unit_type},
            function="icuflow.pipeline.icu_cohort:build_mortality_cohort",
            inputs={"tables": _tables(common, needed)},
            sql=("cohorts/icu_mortality", "cohorts/split"),
        )
        observations = planner.step(
            f"{source}/observations.parquet",
            "Each value from a stay's window, or just before it, that was known when it ended.",
            function="icuflow.pipeline.features.observations:build_observations",
            inputs={
                "tables": {"events": common["events"], "stays": common["stays"], "cohort": cohort}
            },
            settings=_window(planner, task, source),
            sql=("features/observations", "features/left_out", "macros"),
            checks=("concepts_are_observed",),
        )
        tables[source] = {"cohort": cohort, "observations": observations}
    outcome = "The study's own label" if task.label_sql else _OUTCOMES[task.outcome]
    question = f"{outcome}, predicted at hour {task.window_hours} of the first ICU stay"
    return prepare_classification(
        planner, tables, question, task.folds, "hour", task.window_hours, task.bin_hours
    )


def plan_leakage_audit(planner: TaskPlanner, task: MortalityTask, common: dict[str, Step]) -> Step:
    return planner.step(
        "evaluation/leakage.parquet",
        "What the length of a record gives away, in our cohort and among all first stays.",
        layer="results",
        function="icuflow.pipeline.evaluation.leakage:audit_leakage",
        inputs={"tables": _tables(common, task.queried_tables | {"events"})},
        settings=_rules(planner, task, task.source) | _window(planner, task, task.source),
        sql=("cohorts/icu_mortality", "features/observations", "evaluation/record", "macros"),
    )


def _tables(common: dict[str, Step], needed: set[str]) -> dict[str, Step]:
    return {name: step for name, step in common.items() if name in {"patients", "stays", *needed}}


def _takes_open_stays(planner: TaskPlanner, source: str) -> bool:
    return planner.is_scoring or layout_of(planner.study.sources[source].origin).may_lack_outtime


def _window(planner: TaskPlanner, task: MortalityTask, source: str) -> dict[str, Any]:
    window = {
        "look_back_hours": task.look_back_hours,
        "summed": planner.volumes,
        "spreads_volumes": task.volume_fill == "spread",
        "width": task.bin_hours,
        "steps": task.steps,
    }
    return {"window": window, **planner.choice_for(source)}


def _rules(planner: TaskPlanner, task: MortalityTask, source: str) -> dict[str, Any]:
    # How long a stay will go on is unknown to whoever scores it.
    longest = task.window_hours if planner.is_scoring else task.shortest_stay_hours
    screening = {
        "window_hours": task.window_hours,
        "min_stay_hours": min(task.shortest_stay_hours, longest),
        "min_age": planner.min_age(source),
        "is_scoring": planner.is_scoring,
        "takes_open_stays": _takes_open_stays(planner, source),
    }
    choice = task.model_dump(include={"outcome", "cohort_sql", "label_sql"})
    return {"screening": screening, "outcome": choice}
