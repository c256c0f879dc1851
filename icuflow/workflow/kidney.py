"""The steps of the `kidney-forecast` and `kidney-failure` tasks."""

from typing import Any

from icuflow.errors import UserError
from icuflow.pipeline.store.step import Step
from icuflow.pipeline.study import FailureTask, ForecastTask
from icuflow.workflow.classification import plan_classification
from icuflow.workflow.modelling import ModelPlanner
from icuflow.workflow.sources import condition_sets, has_diagnoses
from icuflow.workflow.tasks import TaskPlanner

_KIDNEY = "icuflow.pipeline.kidney"


def _daily(planner: TaskPlanner, source: str, common: dict[str, Step], rule: str) -> Step:
    return planner.step(
        f"{source}/daily.parquet",
        "One value per person, day and concept, under the day on which it became known.",
        layer="cohort",  # the cohort's rules look at these values
        function=f"{_KIDNEY}.daily_table:build_daily_table",
        inputs={"tables": {n: common[n] for n in ("events", "patients", "stays", "conditions")}},
        settings={
            **planner.choice,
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


def plan_forecast(
    planner: TaskPlanner, task: ForecastTask, sources: dict[str, dict[str, Step]]
) -> list[Step]:
    horizons, flags = sorted(task.horizon_days), _flags(planner)
    tables = {}
    for source in task.sources:
        daily = _daily(planner, source, sources[source], task.daily_value)
        common = {name: sources[source][name] for name in ("events", "patients", "conditions")}
        rules = task.model_dump(include={"targets", "history_days", "include_dialysis"})
        cohort = planner.cohort_step(
            source,
            "People with CKD or at risk, their forecast origins, and the targets measured later.",
            {
                "screening": _screening(planner, source, flags=flags, **rules),
                "horizon_days": horizons,
            },
            function=f"{_KIDNEY}.cohorts:build_forecast_cohort",
            inputs={"tables": {**common, "daily": daily}},
            sql=("kidney/origins", "kidney/targets", "cohorts/split"),
        )
        tables[source] = {"cohort": cohort, "daily": daily}
    scaling = planner.step(
        "preprocessing/scaling.json",
        "Winsorising bounds, means and deviations of the training patients.",
        function=f"{_KIDNEY}.daily:fit_scaling",
        inputs=tables[task.source],
        settings={"targets": task.targets},
    )
    imputer = planner.step(
        "preprocessing/imputer.json",
        "MICE models, fitted on the training patients.",
        function=f"{_KIDNEY}.daily:fit_imputer",
        inputs={**tables[task.source], "scaling": scaling},
    )
    fitted = {"scaling": scaling, "imputer": imputer}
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
                    "summed": planner.summed,
                },
            )
        }
        for source, given in tables.items()
    }
    cohorts = {source: given["cohort"] for source, given in tables.items()}
    models = ModelPlanner(
        planner, "forecasters", tensors, fitted, cohorts, {"coverage": task.coverage}
    )
    question = f"Forecasts of {', '.join(task.targets)} from {task.history_days} days of history"
    return [models.report(question, _experiments(task))]


def _experiments(task: ForecastTask) -> dict[str, dict[str, Any]]:
    """The paper's studies, as variants of the task's own Eigen-Guided Transformer."""
    variants: dict[str, dict[str, Any]] = {}
    if "ablation" in task.experiments:
        variants |= {
            "ablation_0_standard": {"heads": 8, "eigenvector_start": False, "layers": 4},
            "ablation_1_heads": {"eigenvector_start": False, "layers": 4},
            "ablation_2_start": {"layers": 4},
            "ablation_3_depth": {},
        }
    if "heads" in task.experiments:
        variants |= {f"variance_{share}": {"variance": share / 100} for share in (80, 85, 90, 95)}
        variants |= {f"heads_{count:02}": {"heads": count} for count in (2, 4, 8, 12, 16)}
    base = {"model": "eigen_transformer", **task.settings.get("eigen_transformer", {})}
    return {name: base | settings for name, settings in variants.items()}


def plan_failure(
    planner: TaskPlanner, task: FailureTask, sources: dict[str, dict[str, Step]]
) -> list[Step]:
    visits = task.model_dump(include={"visits", "days_per_visit"})
    tables = {}
    for source in task.sources:
        if (kind := planner.study.sources[source].kind) in ("eicu", "challenge-2012"):
            raise UserError(f"tasks.{planner.name}: {kind} follows nobody past discharge.")
        common = sources[source]
        known = {
            "daily": _daily(planner, source, common, "mean"),
            "conditions": common["conditions"],
        }
        rules = task.model_dump(include={"min_visits", "horizon_days"})
        cohort = planner.cohort_step(
            source,
            "People with CKD or at risk who are free of kidney failure after their visits.",
            {"screening": _screening(planner, source, **visits, **rules)},
            function=f"{_KIDNEY}.cohorts:build_failure_cohort",
            inputs={"tables": {**known, "patients": common["patients"]}},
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
    return plan_classification(planner, tables, task.visits, "visit", question)
