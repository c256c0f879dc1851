"""The steps from a task's scores to its evaluation and report."""

from icuflow.pipeline.store.step import Step
from icuflow.workflow.modelling import ModelPlanner
from icuflow.workflow.mortality import plan_leakage_audit

_EVALUATION = "icuflow.pipeline.evaluation"


def plan_report(models: ModelPlanner, sources: dict[str, dict[str, Step]]) -> Step:
    planner, prepared, task = models.planner, models.prepared, models.planner.task
    people = {
        "cohorts": prepared.cohorts,
        "demographics": {
            name: sources[name]["demographics"]
            for name in task.sources
            if "demographics" in sources[name]
        },
    }
    scores = {f"{s}/{model}": step for s, by in models.scores.items() for model, step in by.items()}
    predictions = planner.step(
        "predictions.parquet",
        "Every model's predictions and, in `metrics.parquet`, their metrics.",
        layer="results",
        function=f"{_EVALUATION}.results:gather_results",
        inputs={"scores": scores, **people},
    )
    evaluation = {
        "analysis": planner.step(
            "evaluation/seeds.parquet",
            "Seeds, paired differences, calibration, curves, operating points and subgroups.",
            name="evaluation/analysis",
            layer="results",
            function=f"{_EVALUATION}.analysis:analyse",
            inputs={"predictions": predictions},
        ),
        "description": planner.step(
            "evaluation/table_one.parquet",
            "Who is in the cohorts, and each concept's coverage and shift between the sources.",
            name="evaluation/description",
            layer="results",
            function=f"{_EVALUATION}.description:describe",
            inputs={"values": prepared.values, **people},
            settings={"source": task.source},
            sql=("evaluation/concepts", "macros"),
        ),
    }
    if task.kind == "icu-mortality":
        evaluation["leakage"] = plan_leakage_audit(planner, task, sources[task.source])
    return planner.step(
        "report.html",
        "One self-contained page of aggregates, with its figures and tables in `exports/`.",
        layer="results",
        function="icuflow.pipeline.report.page:write_report",
        inputs={
            "predictions": predictions,
            "evaluation": evaluation,
            "cohorts": prepared.cohorts,
            "bundles": models.bundles,
            "explanations": models.explanations,
            "events": {name: sources[name]["events"] for name in task.sources},
            "row_counts": {
                n: sources[n]["row_counts"] for n in task.sources if "row_counts" in sources[n]
            },
        },
        settings={
            "name": planner.name,
            "question": prepared.question,
            "task": task.model_dump(exclude={"settings", "concepts", "exclude_concepts"}),
            "kinds": {name: planner.study.sources[name].origin for name in task.sources},
            "bases": models.bases,
        },
        other_code=("pipeline/report/page.html.jinja", "pipeline/report/style.css"),
    )
