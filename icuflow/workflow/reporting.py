"""The steps from a task's scores to its evaluation and report."""

from dataclasses import replace
from pathlib import Path

from icuflow.pipeline import schemas
from icuflow.pipeline.evaluation.schemas import ALARMS, ANALYSIS, DESCRIPTION
from icuflow.store.step import LITTLE, Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.workflow.modelling import ModelPlanner

with unimported():
    from icuflow.outcomes.binary.alarms import evaluate_alarms
    from icuflow.outcomes.binary.bedside import score_comparators
    from icuflow.pipeline.evaluation.analysis import analyse
    from icuflow.pipeline.evaluation.description import describe
    from icuflow.pipeline.evaluation.results import gather_results
    from icuflow.pipeline.report.page import write_report


def plan_report(models: ModelPlanner, comparators: dict[str, str]) -> Step:
    """`comparators` has each one's concept."""
    planner, prepared, task = models.planner, models.prepared, models.task

    def by_source(table: str) -> dict[str, Path]:
        return {s.name: s.tables[table].path for s in planner.sources if table in s.tables}

    partitions, demographics = paths(prepared.partitions), by_source("demographics")
    outcome = task.OUTCOME
    scores = {f"{s}/{model}": step for s, by in models.scores.items() for model, step in by.items()}
    bedside = None
    if comparators or prepared.alarms:
        bedside = planner.step(
            "evaluation/bedside.predictions.parquet",
            "The calibrated risks of the bedside scores that the models are compared with.",
            call(
                score_comparators,
                partitions=partitions,
                events=by_source("events"),
                demographics=demographics,
                source=task.source,
                comparators=comparators,
                risks=[x for x in comparators.values() if planner.dictionary[x].unit == "fraction"],
                are_named=bool(task.named_comparators),
                is_hourly=bool(prepared.alarms),
                id_columns=[*task.ID_COLUMNS],
            ),
            layer="results",
            schema=schemas.PREDICTIONS,
            schemas={"bedside.metrics.parquet": replace(schemas.METRICS, is_optional=True)},
            sql=("evaluation/latest",),
        ).path
    predictions = planner.step(
        "predictions.parquet",
        "Every model's predictions and, in `metrics.parquet`, their metrics.",
        call(
            gather_results,
            scores=paths(scores),
            partitions=partitions,
            demographics=demographics,
            comparators=bedside if task.named_comparators else None,
        ),
        layer="results",
        schema=schemas.PREDICTIONS,
        schemas={"metrics.parquet": schemas.METRICS},
    )
    evaluation = {
        "analysis": planner.step(
            "evaluation/seeds.parquet",
            "Seeds, paired differences, calibration, curves, operating points and subgroups.",
            call(
                analyse,
                predictions=predictions.path,
                comparators=bedside,
                analysis=outcome.analysis,
                outputs=[*outcome.outputs],
            ),
            name="evaluation/analysis",
            schemas=schemas.as_files(ANALYSIS | outcome.tables),
            layer="results",
        ),
        "description": planner.step(
            "evaluation/table_one.parquet",
            "Who is in the cohorts, and each concept's coverage and shift between the sources.",
            call(
                describe,
                partitions=partitions,
                values=paths(prepared.values),
                demographics=demographics,
                source=task.source,
            ),
            name="evaluation/description",
            schemas=schemas.as_files(DESCRIPTION),
            layer="results",
            sql=("evaluation/concepts", "macros"),
        ),
        **({"audit": prepared.audit} if prepared.audit else {}),
    }
    if bedside and prepared.alarms:
        evaluation["alarms"] = planner.step(
            "evaluation/alarms.parquet",
            "Events caught, warning time and false alarms, and AUROC by hour since admission.",
            call(
                evaluate_alarms,
                predictions={"models": predictions.path, "bedside": bedside},
                examples=paths(prepared.examples),
                **prepared.alarms,
            ),
            schemas=schemas.as_files(ALARMS),
            layer="results",
        )
    return planner.step(
        "report.html",
        "One self-contained page of aggregates, with its figures and tables in `exports/`.",
        call(
            write_report,
            predictions=predictions.path,
            comparators=bedside,
            evaluation=paths(evaluation),
            examples=paths(prepared.examples),
            partition=partitions[task.source],
            bundles=paths(models.bundles),
            explanations=paths(models.explanations),
            events=by_source("events"),
            row_counts=by_source("row_counts"),
            name=planner.name,
            presentation=outcome.presentation,
            outputs=[*outcome.outputs],
            wording=task.wording() | {"remarks": task.remarks(planner.sources)},
            task_section=prepared.section,
            task=task.model_dump(exclude={"settings", "concepts", "exclude_concepts"}),
            source_titles={
                s.name: f"{s.settings.traits.title} ({s.name})" for s in planner.sources
            },
            model_titles=models.titles,
            bases=models.bases,
        ),
        layer="results",
        needs=LITTLE,
        other_code=("pipeline/report/page.html.jinja", "pipeline/report/style.css"),
    )
