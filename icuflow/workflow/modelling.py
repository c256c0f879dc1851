"""The steps from a task's tensors to its models, predictions and report."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from icuflow.models import catalog
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.store.code import PACKAGE
from icuflow.pipeline.store.step import Step
from icuflow.pipeline.study import MortalityTask


def plan_models(
    name: str,
    task: MortalityTask,
    tensors: dict[str, dict[str, Step]],
    preprocessing: dict[str, Step],
    cohorts: dict[str, Step],
) -> list[Step]:
    """`tensors` are by source, then by representation."""
    require_known(f"tasks.{name}.models", task.models, catalog.names())
    require_known(f"tasks.{name}.settings", task.settings, catalog.names())
    bundles: dict[str, Step] = {}
    scores: dict[str, dict[str, Step]] = {source: {} for source in task.sources}
    for model in sorted(task.models):
        representation = catalog.representation_of(model)
        fitted = (
            preprocessing if representation == "hourly" else {"scaling": preprocessing["scaling"]}
        )
        bundles[model] = _fit(name, task, model, tensors[task.source][representation], fitted)
        for source in task.sources:
            inputs = {"bundle": bundles[model], "tensors": tensors[source][representation]}
            scores[source][model] = _score(name, source, model, "score_model", inputs)

    if len(bundles) > 1:
        ensemble = Step(
            name=f"tasks/{name}/models/ensemble",
            layer="results",  # it is made from the others' scores
            description="The mean of the other models' calibrated logits, calibrated again.",
            function="icuflow.workflow.scoring:fit_ensemble",
            output=f"tasks/{name}/models/ensemble",
            inputs={"bundles": bundles, "scores": dict(scores[task.source])},
        )
        for source, members in scores.items():
            given = {"bundle": ensemble, "scores": dict(members)}
            members["ensemble"] = _score(name, source, "ensemble", "score_ensemble", given)

    predictions = Step(
        name=f"tasks/{name}/predictions",
        layer="results",
        description="Every model's predictions and, in `metrics.parquet`, their metrics.",
        function="icuflow.pipeline.evaluation.results:gather_results",
        output=f"tasks/{name}/predictions.parquet",
        inputs={"scores": {s.name: s for steps in scores.values() for s in steps.values()}},
    )
    report = Step(
        name=f"tasks/{name}/report",
        layer="results",
        description="One self-contained page of results, with aggregates only.",
        function="icuflow.pipeline.evaluation.report:write_report",
        output=f"tasks/{name}/report.html",
        inputs={"predictions": predictions, "cohorts": cohorts, "bundles": bundles},
        settings={"task": name, "source": task.source, "window_hours": task.window_hours},
        other_code=("pipeline/evaluation/report.html.jinja",),
    )
    return [report]


def _model_code(model: str) -> tuple[str, ...]:
    return () if model == "ensemble" else (str(catalog.file_of(model).relative_to(PACKAGE)),)


def _fit(
    name: str, task: MortalityTask, model: str, tensors: Step, preprocessing: dict[str, Step]
) -> Step:
    settings = task.settings.get(model, {})
    return Step(
        name=f"tasks/{name}/models/{model}",
        layer="models",
        description=f"The bundle of `{model}`: a fit for each seed, calibration and preprocessing.",
        function="icuflow.workflow.fitting:fit_model",
        output=f"tasks/{name}/models/{model}",
        inputs={"tensors": tensors, "preprocessing": preprocessing},
        settings={"model": model, "settings": settings, "seeds": sorted(task.seeds)},
        other_code=_model_code(model),
        additive_settings=("seeds",),
        uses_gpu=True,
        validate=partial(_validate, model, settings, ("tasks", name, "settings", model)),
    )


def _validate(model: str, settings: dict[str, Any], location: tuple[str, ...]) -> None:
    if settings:  # checking them imports torch
        from icuflow.workflow.bundle import parse_settings

        parse_settings(model, settings, location)


def _score(name: str, source: str, model: str, function: str, inputs: Mapping[str, Any]) -> Step:
    return Step(
        name=f"tasks/{name}/{source}/scores/{model}",
        layer="results",
        description=f"Predictions of `{model}` for patients it was not trained on, and metrics.",
        function=f"icuflow.workflow.scoring:{function}",
        output=f"tasks/{name}/{source}/scores/{model}.predictions.parquet",
        inputs=inputs,
        settings={"source": source},
        other_code=_model_code(model),
    )
