"""The steps of the `kidney-forecast` and `kidney-failure` tasks."""

from typing import Any

from icuflow.errors import UserError
from icuflow.pipeline.store.step import Step
from icuflow.pipeline.task_settings import FailureTask, ForecastTask
from icuflow.workflow.classification import prepare_classification
from icuflow.workflow.sources import condition_sets, has_diagnoses
from icuflow.workflow.tasks import Prepared, TaskPlanner

_KIDNEY = "icuflow.pipeline.kidney"


def _daily(planner: TaskPlanner, source: str, common: dict[str, Step], rule: str) -> Step:
    return planner.step(
        f"{source}/daily.parquet",
        "One value per person, day and concept, under the day on which it became known.",
        layer="cohort",  # the cohort's rules look at these values
        function=f"{_KIDNEY}.daily_table:build_daily_table",
        inputs={"tables": {n: common[n] for n in ("events", "patients", "stays", "conditions")}},
        settings={
            **planner.choice_for(source),
            "aggregates": planner.aggregates,
            "other_aggregate": rule,
            "needs_diagnosis": has_diagnoses(planner.study, source),
        },
        sql=("kidney/daily", "macros"),
        checks=("concepts_are_observed",),
    )


def _screening(planner: TaskPlanner, source: str, **settings: Any) -> dict[str, Any]:
    needs_diagnosis = has_diagnoses(planner.study, source)
    return {"min_age": planner.min_age(source), "needs_diagnosis": needs_diagnosis, **settings}


def _flags(planner: TaskPlanner) -> list[str]:
    """The conditions that are inputs."""
    return list(condition_sets()) if has_diagnoses(planner.study, planner.task.source) else []


def prepare_forecast(
    planner: TaskPlanner, task: ForecastTask, sources: dict[str, dict[str, Step]]
) -> Prepared:
    horizons, flags = sorted(task.horizon_days), _flags(planner)
    tables = {}
    for source in planner.sources:
        daily = _daily(planner, source, sources[source], task.daily_value)
        common = {name: sources[source][name] for name in ("events", "patients", "conditions")}
        rules = task.model_dump(include={"targets", "history_days", "include_dialysis"})
        cohort = planner.cohort_step(
            source,
            "People with CKD or at risk, their forecast origins, and the targets measured later.",
            {
                "screening": _screening(planner, source, flags=flags, **rules),
                "horizon_days": horizons,
                "is_scoring": planner.is_scoring,
            },
            function=f"{_KIDNEY}.cohorts:build_forecast_cohort",
            inputs={"tables": {**common, "daily": daily}},
            sql=("kidney/origins", "kidney/targets", "cohorts/split"),
        )
        tables[source] = {"cohort": cohort, "daily": daily}
    fitted = planner.bundled or _preprocessing(planner, task, tables[task.source])
    tensors = {
        source: {
            "daily": planner.step(
                f"{source}/daily.pt",
                "One row per measured day, which all the windows that cover it share.",
                name=f"{source}/daily_tensors",
                function=f"{_KIDNEY}.daily:build_daily_tensors",
                inputs={**given, **fitted},
                settings={
                    "history_days": task.history_days,
                    "horizon_days": horizons,
                    "flags": flags,
                    "zero_filled": planner.zero_filled,
                },
            )
        }
        for source, given in tables.items()
    }
    cohorts, values = ({s: t[name] for s, t in tables.items()} for name in ("cohort", "daily"))
    question = f"Forecasts of {', '.join(task.targets)} from {task.history_days} days of history"
    coverage = {"coverage": task.coverage}
    return Prepared("forecasters", question, cohorts, values, tensors, fitted, coverage)


def _preprocessing(
    planner: TaskPlanner, task: ForecastTask, training: dict[str, Step]
) -> dict[str, Step]:
    scaling = planner.step(
        "preprocessing/scaling.json",
        "Percentiles, means and deviations of the training patients.",
        function=f"{_KIDNEY}.daily:fit_scaling",
        inputs=training,
        settings={"targets": task.targets, "extremes": task.scaling_rule},
    )
    imputer = planner.step(
        "preprocessing/imputer.json",
        "MICE models, fitted on the training patients.",
        function=f"{_KIDNEY}.daily:fit_imputer",
        inputs={**training, "scaling": scaling},
    )
    return {"scaling": scaling, "imputer": imputer}


def prepare_failure(
    planner: TaskPlanner, task: FailureTask, sources: dict[str, dict[str, Step]]
) -> Prepared:
    visits = task.model_dump(include={"visits", "days_per_visit"})
    tables = {}
    for source in planner.sources:
        if (kind := planner.study.sources[source].origin) not in ("mimic-iv", "table"):
            raise UserError(f"tasks.{planner.name}: icuflow finds no follow-up in {kind}.")
        common = sources[source]
        known = {
            "daily": _daily(planner, source, common, "mean"),
            "conditions": common["conditions"],
        }
        rules = task.model_dump(include={"min_visits", "horizon_days", "low_egfr_is_failure"}) | {
            "is_scoring": planner.is_scoring
        }
        cohort = planner.cohort_step(
            source,
            "People with CKD or at risk who are free of kidney failure after their visits.",
            {"screening": _screening(planner, source, **visits, **rules)},
            function=f"{_KIDNEY}.cohorts:build_failure_cohort",
            inputs={
                "tables": {**known, "patients": common["patients"], "events": common["events"]}
            },
            sql=("cohorts/kidney_failure", "cohorts/split"),
        )
        observations = planner.step(
            f"{source}/observations.parquet",
            "Each daily value and condition known during a person's visits.",
            function=f"{_KIDNEY}.visits:build_visit_observations",
            inputs={"tables": {**known, "cohort": cohort}},
            settings={
                **visits,
                "flags": _flags(planner) if has_diagnoses(planner.study, source) else [],
            },
            sql=("kidney/visit_observations",),
            checks=("concepts_are_observed",),
        )
        tables[source] = {"cohort": cohort, "observations": observations}
    question = f"Kidney failure within {task.horizon_days:,} days after {task.visits} visits"
    return prepare_classification(planner, tables, question, task.folds, "visit", task.visits)
