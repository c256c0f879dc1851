"""The steps from a task's tensors to its bundles and their scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from icuflow.errors import UserError
from icuflow.models import catalog
from icuflow.pipeline.settings import require_known
from icuflow.pipeline.store.step import Step
from icuflow.workflow.experiments import variants_of
from icuflow.workflow.own_models import own_files
from icuflow.workflow.tasks import Prepared, TaskPlanner

_MODULES = {"classifiers": "classifier_scores", "forecasters": "forecaster_scores"}
_EXPLAINED = ("coi", "retain", "chirp")


@dataclass
class ModelPlanner:
    planner: TaskPlanner
    prepared: Prepared
    bundles: dict[str, Step] = field(default_factory=dict)
    scores: dict[str, dict[str, Step]] = field(default_factory=dict)
    """By source, then by model."""
    explanations: dict[str, Step] = field(default_factory=dict)
    bases: dict[str, str] = field(default_factory=dict)
    """For each experiment, the model that it varies. Experiments join no ensemble."""
    _searches: dict[str, Step] = field(default_factory=dict)

    def plan(self) -> None:
        task, where = self.planner.task, f"tasks.{self.planner.name}"
        known = catalog.names(self.prepared.family)
        require_known(f"{where}.settings", task.settings, {*task.models, *known})
        require_known(f"{where}.search", task.search, task.models)
        given = {name: task.settings.get(name, {}) for name in sorted(task.models)}
        variants = variants_of(task.experiments, given, f"{where}.experiments")
        if taken := set(given) & {"ensemble", *variants}:
            raise UserError(f"{where}.models: {min(taken)!r} is added by itself; leave it out.")
        self._definitions = self.planner.definitions()
        self.scores = {source: {} for source in task.sources}
        for name, settings in given.items():
            self._add_model(name, {"model": name} | settings)
        if len(given) > 1:
            self._add_ensemble(list(given))
        for name, (base, changes) in variants.items():
            self.bases[name] = base
            self._add_model(name, {"model": base} | given[base] | changes, changes)

    def _add_model(
        self, name: str, settings: dict[str, Any], changes: dict[str, Any] | None = None
    ) -> None:
        planner, prepared, task = self.planner, self.prepared, self.planner.task
        model = catalog.Entry(prepared.family, str(settings.pop("model")), planner.study.folder)
        if model.is_own:
            code = own_files(model.name, planner.study.folder)
        else:
            require_known(f"tasks.{planner.name}.models", [model.name], catalog.names(model.family))
            code = (str(model.file),)
        representation = model.representation
        tensors = {source: made[representation] for source, made in prepared.tensors.items()}
        fitting = {"family": model.family, "model": model.name, "settings": settings}
        location = ("tasks", planner.name, "settings", name)

        fitted = {**prepared.fitted, "definitions": self._definitions}
        if representation in ("summary", "graphs"):  # which impute nothing
            del fitted["imputer"]
        inputs: dict[str, Any] = {"tensors": tensors[task.source], "preprocessing": fitted}
        if name in task.search:
            self._searches[name] = self._search(name, model, fitting, tensors[task.source], code)
        if search := self._searches.get(self.bases.get(name, name)):
            inputs["search"] = search
        bundle = self.bundles[name] = planner.step(
            f"models/{name}",
            f"The bundle of `{model.name}`: a fit for each seed, calibration and preprocessing.",
            layer="models",
            function="icuflow.workflow.fitting:fit_model",
            inputs=inputs,
            settings={**fitting, "seeds": task.seeds, **prepared.fit_settings}
            | ({"changes": changes} if changes and search else {}),
            other_code=code,
            additive=("seeds", "changes", "search", "preprocessing", *prepared.fit_settings),
            uses_gpu=True,
            validate=partial(_check_settings, model, settings, location),
        )
        for source in task.sources:
            inputs = {"bundle": bundle, "tensors": tensors[source]}
            self._score(source, name, "score_model", inputs, code)
        if model.name in _EXPLAINED and changes is None:
            self.explanations[name] = planner.step(
                f"explanations/{name}.json",
                f"What `{name}` relies on over the test patients, checked by deletion.",
                layer="results",
                function="icuflow.workflow.importance:explain_cohort",
                inputs={"bundle": bundle, "tensors": tensors[task.source]},
                other_code=code,
            )

    def _search(
        self,
        name: str,
        model: catalog.Entry,
        fitting: dict[str, Any],
        tensors: Step,
        code: tuple[str, ...],
    ) -> Step:
        search = self.planner.task.search[name].model_dump()
        location = ("tasks", self.planner.name, "search", name)
        return self.planner.step(
            f"searches/{name}.json",
            f"The settings of `{name}` that did best on the validation patients, and all trials.",
            layer="models",
            function="icuflow.workflow.search:search_settings",
            inputs={"tensors": tensors},
            settings=fitting | search,
            other_code=code,
            additive=("trials", "minutes"),
            uses_gpu=True,
            validate=partial(_check_space, model, fitting["settings"], search["space"], location),
        )

    def _add_ensemble(self, names: list[str]) -> None:
        def members(steps: dict[str, Step]) -> dict[str, Step]:
            return {name: steps[name] for name in names}

        self.bundles["ensemble"] = self.planner.step(
            "models/ensemble",
            "The mean of the other models, calibrated on patients that they held out.",
            layer="results",  # it is made from their scores
            function=f"icuflow.workflow.{_MODULES[self.prepared.family]}:fit_ensemble",
            inputs={
                "bundles": members(self.bundles),
                "scores": members(self.scores[self.planner.task.source]),
            },
        )
        for source, scored in self.scores.items():
            inputs = {"bundle": self.bundles["ensemble"], "scores": members(scored)}
            self._score(source, "ensemble", "score_ensemble", inputs, ())

    def _score(
        self,
        source: str,
        name: str,
        function: str,
        inputs: Mapping[str, Any],
        code: tuple[str, ...],
    ) -> None:
        if self.prepared.family == "forecasters" and name != "ensemble":
            inputs = {**inputs, "cohort": self.prepared.cohorts[source]}
        is_external = source != self.planner.task.source
        self.scores[source][name] = self.planner.step(
            f"{source}/scores/{name}.predictions.parquet",
            f"Predictions of `{name}` for patients it was not trained on, and their metrics.",
            layer="results",
            function=f"icuflow.workflow.{_MODULES[self.prepared.family]}:{function}",
            inputs=inputs,
            settings={"name": name, "source": source, "is_external": is_external},
            other_code=code,
        )


# These import torch, so they are called only for a step that is due.


def _check_settings(
    model: catalog.Entry, settings: dict[str, Any], location: tuple[str, ...]
) -> None:
    if settings:
        from icuflow.workflow.bundle import parse_settings

        parse_settings(model.load(), settings, location)


def _check_space(
    model: catalog.Entry, settings: dict[str, Any], space: Any, location: tuple[str, ...]
) -> None:
    from icuflow.workflow.search import checked_space

    checked_space(model.load(), settings, space, location)
