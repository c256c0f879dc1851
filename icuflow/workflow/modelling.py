"""The steps from a task's tensors to its models, predictions and report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from icuflow.errors import UserError
from icuflow.models import catalog
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.store.code import PACKAGE
from icuflow.pipeline.store.step import Step
from icuflow.workflow.tasks import TaskPlanner

_MODULES = {"classifiers": "classifier_scores", "forecasters": "forecaster_scores"}


@dataclass(frozen=True)
class ModelPlanner:
    planner: TaskPlanner
    family: catalog.Family
    tensors: dict[str, dict[str, Step]]
    """By source, then by representation."""
    preprocessing: dict[str, Step]
    cohorts: dict[str, Step]
    calibration: dict[str, Any] = field(default_factory=dict)

    def report(self, question: str, experiments: Mapping[str, dict[str, Any]] = {}) -> Step:
        """The last step. Experiments are trained and scored like models, but join no ensemble."""
        task, where = self.planner.task, f"tasks.{self.planner.name}"
        require_known(
            f"{where}.settings", task.settings, {*task.models, *catalog.names(self.family)}
        )
        if taken := set(task.models) & {"ensemble", *experiments}:
            raise UserError(f"{where}.models: {min(taken)!r} is added by itself; leave it out.")
        variants = {name: task.settings.get(name, {}) for name in sorted(task.models)} | {
            **experiments
        }
        bundles: dict[str, Step] = {}
        scores: dict[str, dict[str, Step]] = {source: {} for source in task.sources}
        for name, given in variants.items():
            settings = dict(given)
            model = str(settings.pop("model", name))
            require_known(f"{where}.models", [model], catalog.names(self.family))
            representation = catalog.representation_of(self.family, model)
            code = (str(catalog.file_of(self.family, model).relative_to(PACKAGE)),)
            bundles[name] = self._fit(name, model, settings, representation, code)
            for source, made in self.tensors.items():
                inputs = {"bundle": bundles[name], "tensors": made[representation]}
                scores[source][name] = self._score(source, name, "score_model", inputs, code)

        if len(task.models) > 1:
            ensemble = self.planner.step(
                "models/ensemble",
                "The mean of the other models, calibrated on validation patients.",
                layer="results",  # it is made from their scores
                function=f"icuflow.workflow.{_MODULES[self.family]}:fit_ensemble",
                inputs={
                    "bundles": self._members(bundles),
                    "scores": self._members(scores[task.source]),
                },
            )
            for source, scored in scores.items():
                parts: dict[str, Any] = {"bundle": ensemble, "scores": self._members(scored)}
                scored["ensemble"] = self._score(source, "ensemble", "score_ensemble", parts, ())

        predictions = self.planner.step(
            "predictions.parquet",
            "Every model's predictions and, in `metrics.parquet`, their metrics.",
            layer="results",
            function="icuflow.pipeline.evaluation.results:gather_results",
            inputs={"scores": {s.name: s for steps in scores.values() for s in steps.values()}},
        )
        return self.planner.step(
            "report.html",
            "One self-contained page of results, with aggregates only.",
            layer="results",
            function="icuflow.pipeline.evaluation.report:write_report",
            inputs={"predictions": predictions, "cohorts": self.cohorts, "bundles": bundles},
            settings={"task": self.planner.name, "source": task.source, "question": question},
            other_code=("pipeline/evaluation/report.html.jinja",),
        )

    def _members(self, steps: dict[str, Step]) -> dict[str, Step]:
        return {name: steps[name] for name in sorted(self.planner.task.models)}

    def _fit(
        self, name: str, model: str, settings: dict[str, Any], representation: str, code: tuple[str]
    ) -> Step:
        task, fitted = self.planner.task, dict(self.preprocessing)
        if representation in ("summary", "graphs"):  # which impute nothing
            del fitted["imputer"]
        location = ("tasks", self.planner.name, "settings", name)
        return self.planner.step(
            f"models/{name}",
            f"The bundle of `{model}`: a fit for each seed, calibration and preprocessing.",
            layer="models",
            function="icuflow.workflow.fitting:fit_model",
            inputs={"tensors": self.tensors[task.source][representation], "preprocessing": fitted},
            settings={
                "family": self.family,
                "model": model,
                "settings": settings,
                "seeds": sorted(task.seeds),
                **self.calibration,
            },
            other_code=code,
            additive_settings=("seeds", *self.calibration),
            uses_gpu=True,
            validate=partial(_validate, self.family, model, settings, location),
        )

    def _score(
        self,
        source: str,
        name: str,
        function: str,
        inputs: Mapping[str, Any],
        code: tuple[str, ...],
    ) -> Step:
        if self.family == "forecasters" and name != "ensemble":
            inputs = {**inputs, "cohort": self.cohorts[source]}
        return self.planner.step(
            f"{source}/scores/{name}.predictions.parquet",
            f"Predictions of `{name}` for patients it was not trained on, and their metrics.",
            layer="results",
            function=f"icuflow.workflow.{_MODULES[self.family]}:{function}",
            inputs=inputs,
            settings={
                "name": name,
                "source": source,
                "is_external": source != self.planner.task.source,
            },
            other_code=code,
        )


def _validate(
    family: catalog.Family, model: str, settings: dict[str, Any], location: tuple[str, ...]
) -> None:
    if settings:  # checking them imports torch
        from icuflow.workflow.bundle import parse_settings

        parse_settings(catalog.model_class(family, model), settings, location)
