"""The steps from a task's tensors to its bundles and their scores."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from icuflow.errors import UserError
from icuflow.models import catalog
from icuflow.pipeline import schemas
from icuflow.pipeline.settings import require_known
from icuflow.store.step import TRAINING, Call, Step, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.kind import TaskKind
from icuflow.tasks.planner import Prepared, TaskPlanner
from icuflow.workflow.own_models import own_files
from icuflow.workflow.profiling import plan_comparisons, plan_profile

with unimported():
    from icuflow.training.bundle import parse_settings
    from icuflow.training.fitting import fit_model
    from icuflow.training.importance import explain_cohort
    from icuflow.training.scoring import fit_ensemble, score_ensemble, score_model
    from icuflow.training.search import checked_space, search_settings

ModelSettings = dict[str, Any]
_LEAVE_FITS_VALID = ("seeds", "changes", "search", "preprocessing", "folds", "calibration_settings")


@dataclass
class ModelPlanner:
    task: TaskKind
    planner: TaskPlanner
    prepared: Prepared
    code_folder: Path
    bundles: dict[str, Step] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    scores: dict[str, dict[str, Step]] = field(default_factory=dict)
    """By source, then by model."""
    explanations: dict[str, Step] = field(default_factory=dict)
    bases: dict[str, str] = field(default_factory=dict)
    """For each experiment, the model that it varies. Experiments join no ensemble."""
    _searches: dict[str, Step] = field(default_factory=dict)

    def plan(self, definitions: Step) -> None:
        task, where = self.task, f"tasks.{self.planner.name}"
        known = catalog.names(task.OUTCOME.family)
        require_known(
            f"{where}.settings", task.settings, {*task.models, *known} - {*task.COMPARATORS}
        )
        require_known(f"{where}.search", task.search, {*task.models} - {*task.COMPARATORS})
        fitted = sorted(set(task.models) - task.COMPARATORS.keys())
        given = {name: task.settings.get(name, {}) for name in fitted}
        variants = self._variants(given)
        if taken := set(given) & {"ensemble", *variants}:
            raise UserError(f"{where}.models: {min(taken)!r} is added by itself; leave it out.")
        profile = plan_profile(self.planner, self.prepared)
        self._comparisons = plan_comparisons(self.planner, self.prepared, profile)
        self._preprocessing = {
            **self.prepared.fitted,
            "definitions": definitions,
            "profile": profile,
        }
        self.scores = {source: {} for source in task.sources}
        for name, settings in given.items():
            self._add_model(name, {"model": name} | settings)
        if len(given) > 1:
            self._add_ensemble()
        for name, (base, changes) in sorted(variants.items()):
            self.bases[name] = base
            self._add_model(name, {"model": base} | given[base] | changes, changes)

    def _variants(self, given: dict[str, ModelSettings]) -> dict[str, tuple[str, ModelSettings]]:
        """By name: the model that it varies, and the settings that differ."""
        family, where = self.task.OUTCOME.family, f"tasks.{self.planner.name}.experiments"
        found: dict[str, tuple[str, ModelSettings]] = {}
        for experiment in self.task.experiments:
            offered = {
                n: catalog.Entry(family, n).variants(experiment, given.get(n, {}))
                for n in catalog.names(family)
            }
            if not any(map(offered.get, given)):
                needed = " or ".join(name for name in offered if offered[name])
                raise UserError(f"{where}: {experiment!r} needs {needed} in `models`.")
            for base in offered.keys() & given.keys():
                found |= {name: (base, changes) for name, changes in offered[base].items()}
        return found

    def _add_model(
        self, name: str, settings: ModelSettings, changes: ModelSettings | None = None
    ) -> None:
        planner, prepared, task, outcome = self.planner, self.prepared, self.task, self.task.OUTCOME
        model = catalog.Entry(outcome.family, str(settings.pop("model")), self.code_folder)
        if model.is_own:
            code = own_files(model.name, self.code_folder)
        else:
            known = [*catalog.names(model.family), *(task.COMPARATORS.keys() - {model.name})]
            require_known(f"tasks.{planner.name}.models", [model.name], known)
            code = (str(model.file),)
        self.titles[name], representation = model.title, model.representation
        tensors = {source: made[representation].path for source, made in prepared.tensors.items()}
        preprocessing = paths(self._preprocessing)
        if representation in ("summary", "graphs"):  # which impute nothing
            del preprocessing["imputer"]
        if name in task.search:
            self._searches[name] = self._search(name, model, settings, tensors[task.source], code)
        search = self._searches.get(self.bases.get(name, name))
        location = ("tasks", planner.name, "settings", name)
        bundle = self.bundles[name] = planner.step(
            f"models/{name}",
            f"The bundle of `{model.name}`: a fit for each seed, calibration and preprocessing.",
            call(
                fit_model,
                tensors=tensors[task.source],
                preprocessing=preprocessing,
                family=model.family,
                model=model.name,
                settings=settings,
                seeds=[*task.seeds],
                folds=prepared.takes_turns,
                calibrator=outcome.calibrator,
                calibration_settings=prepared.calibration_settings,
                search=search.path if search else None,
                changes=changes if search else None,
            ),
            layer="models",
            other_code=code,
            additive=_LEAVE_FITS_VALID,
            needs=TRAINING,
            validate=lambda: settings and parse_settings(model.load(), settings, location),
        )
        for source in task.sources:
            does = call(
                score_model,
                scorer=outcome.scorer,
                bundle=bundle.path,
                tensors=tensors[source],
                examples=prepared.examples[source].path,
                id_columns=[*task.ID_COLUMNS],
                name=name,
                source=source,
                splits=self._splits(source),
            )
            self._score(source, name, does, code)
        if model.is_explained and changes is None:
            self.explanations[name] = planner.step(
                f"explanations/{name}.json",
                f"What `{name}` relies on over the test patients, checked by deletion.",
                call(explain_cohort, bundle=bundle.path, tensors=tensors[task.source]),
                layer="results",
                other_code=code,
            )

    def _search(
        self,
        name: str,
        model: catalog.Entry,
        settings: ModelSettings,
        tensors: Path,
        code: tuple[str, ...],
    ) -> Step:
        search, location = self.task.search[name], ("tasks", self.planner.name, "search", name)
        space = search.model_dump()["space"]
        return self.planner.step(
            f"searches/{name}.json",
            f"The settings of `{name}` that did best on the validation patients, and all trials.",
            call(
                search_settings,
                tensors=tensors,
                family=model.family,
                calibrator=self.task.OUTCOME.calibrator,
                model=model.name,
                settings=settings,
                trials=search.trials,
                minutes=search.minutes,
                space=space,
            ),
            layer="models",
            other_code=code,
            additive=("trials", "minutes"),
            needs=TRAINING,
            validate=lambda: checked_space(model.load(), settings, space, location),
        )

    def _add_ensemble(self) -> None:
        scorer = self.task.OUTCOME.scorer
        members = {source: paths(scored) for source, scored in self.scores.items()}
        ensemble = self.bundles["ensemble"] = self.planner.step(
            "models/ensemble",
            "The mean of the other models, calibrated on patients that they held out.",
            call(
                fit_ensemble,
                scorer=scorer,
                bundles=paths(self.bundles),
                scores=members[self.task.source],
            ),
            layer="results",  # it is made from their scores
        )
        for source, scores in members.items():
            does = call(
                score_ensemble,
                scorer=scorer,
                bundle=ensemble.path,
                scores=scores,
                source=source,
                splits=self._splits(source),
            )
            self._score(source, "ensemble", does, ())

    def _splits(self, source: str) -> list[str]:
        return ["validation", "test"] if source == self.task.source else ["external"]

    def _score(self, source: str, name: str, does: Call, code: tuple[str, ...]) -> None:
        path = f"{source}/scores/{name}.predictions.parquet"
        text = f"Predictions of `{name}` for patients it was not trained on, and their metrics."
        self.scores[source][name] = self.planner.step(
            path,
            text,
            does,
            layer="results",
            schema=schemas.PREDICTIONS,
            schemas={f"{name}.metrics.parquet": schemas.METRICS},
            after=(self._comparisons[source],) if source in self._comparisons else (),
            other_code=code,
        )
