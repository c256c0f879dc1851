"""What the planning of every kind of task shares."""

from dataclasses import dataclass
from typing import Any

from icuflow.errors import UserError
from icuflow.models.catalog import Family
from icuflow.pipeline.concepts import available
from icuflow.pipeline.sources.layout import layout_of
from icuflow.pipeline.store.step import Step
from icuflow.pipeline.study import Study

_KIDNEY_CONCEPTS = (
    *("creatinine", "egfr", "bun", "potassium", "sodium", "chloride", "bicarbonate", "anion_gap"),
    *("calcium", "phosphate", "albumin", "glucose", "hemoglobin", "wbc", "platelets"),
    *("heart_rate", "systolic_cuff", "diastolic_cuff", "weight"),
)
_NOT_ABOUT_INPUTS = {
    *("source", "external", "models", "settings", "search", "experiments", "seeds", "folds"),
    *("validation_share", "test_share", "test_groups", "split_seed", "cohort_sql", "label_sql"),
    *("shortest_stay_hours", "scaling_rule", "trusted_inputs"),
}


def _left_out_by_default(kind: str) -> set[str]:
    """In the ICU creatinine is unstable, so eGFR would only repeat it."""
    return {"egfr"} if kind == "icu-mortality" else set()


def task_concepts(study: Study, name: str) -> list[str] | None:
    """Those that the task names, or else the usual ones. None for all that a user's table holds."""
    task = study.tasks[name]
    kind, targets = study.sources[task.source].origin, set(getattr(task, "targets", ()))
    if excluded := targets & set(task.exclude_concepts):
        raise UserError(f"tasks.{name}.exclude_concepts: {min(excluded)} is a target.")
    if layout_of(kind).names_own_concepts:
        return (
            sorted({*task.concepts, *targets} - set(task.exclude_concepts))
            if task.concepts
            else None
        )
    offered = set(available(study.concepts, kind))
    if lacking := sorted({*(task.concepts or ()), *targets} - offered):
        raise UserError(f"tasks.{name}: {kind} has no {', '.join(lacking)}.")
    usual = offered if task.kind == "icu-mortality" else offered & set(_KIDNEY_CONCEPTS)
    usual = usual - _left_out_by_default(task.kind)
    return sorted({*(task.concepts or usual), *targets} - set(task.exclude_concepts))


@dataclass(frozen=True)
class Prepared:
    """A task's steps up to its tensors. Tables are by source."""

    family: Family
    question: str
    cohorts: dict[str, Step]
    values: dict[str, Step]
    """Measurements in clinical units."""
    tensors: dict[str, dict[str, Step]]
    """By source, then by representation."""
    fitted: dict[str, Step]
    """The `scaling` and the `imputer`."""
    fit_settings: dict[str, Any]


class TaskPlanner:
    def __init__(self, study: Study, name: str, bundled: dict[str, Step] | None = None) -> None:
        """With a bundle's preprocessing, the task only scores its external source."""
        self.study, self.name, self.task = study, name, study.tasks[name]
        self.bundled, self.is_scoring = bundled, bundled is not None
        self.sources = self.task.external if self.is_scoring else self.task.sources
        concepts = task_concepts(study, name)
        left_out = study.label_only(name) | _left_out_by_default(self.task.kind)
        self.choice = {
            "concepts": concepts,
            "excluded": [] if concepts else sorted({*self.task.exclude_concepts, *left_out}),
        }
        known = {n: c for n, c in study.concepts.items() if concepts is None or n in concepts}
        self.concepts = known
        self.aggregates = {n: c.aggregate for n, c in known.items() if c.aggregate != "mean"}
        self.volumes = [name for name, rule in self.aggregates.items() if rule == "sum"]
        self.zero_filled = self.volumes if self.task.volume_fill == "zero" else []
        self.labs = [name for name, concept in known.items() if concept.kind == "lab"]

    def choice_for(self, source: str) -> dict[str, Any]:
        """With, by setting, the names that must be among a training source's own concepts."""
        settings = ("concepts", "exclude_concepts") if source == self.task.source else ()
        named = {
            f"tasks.{self.name}.{setting}": names
            for setting in settings
            if (names := sorted(set(getattr(self.task, setting) or ()) - set(self.study.concepts)))
        }
        return {
            "choice": self.choice
            | {"named": named, "defined": sorted(self.study.concepts) * bool(named)}
        }

    def step(self, path: str, description: str, name: str = "", **fields: Any) -> Step:
        fields.setdefault("layer", "features")
        return Step(
            name=f"tasks/{self.name}/{name or path.partition('.')[0]}",
            output=f"tasks/{self.name}/{path}",
            description=description,
            **fields,
        )

    def cohort_step(
        self, source: str, description: str, settings: dict[str, Any], **fields: Any
    ) -> Step:
        task, is_external = self.task, source != self.task.source
        layout = layout_of(self.study.sources[source].origin)
        split = {
            "test_groups": [] if is_external else sorted(task.test_groups),
            "seed": None if is_external else task.split_seed,
            "validation": 0 if is_external else task.validation_share,
            "test": 0 if is_external else task.test_share,
            "takes_own": not is_external and not task.chooses_its_split and layout.has_own_splits,
        }
        return self.step(
            f"{source}/cohort.parquet",
            description,
            layer="cohort",
            settings=settings | {"split": split},
            checks=("key_is_unique", "splits_are_disjoint"),
            **fields,
        )

    def definitions(self) -> Step:
        """What a bundle needs to make the same inputs from other raw files."""
        task, source = self.task, self.study.sources[self.task.source]
        parts = [part for concept in self.concepts.values() for part in concept.derive_from]
        concepts = {name: self.study.concepts[name] for name in sorted({*self.concepts, *parts})}
        mapping = source.model_dump(exclude={"path", "label_only"}, exclude_unset=True)
        if static := source.patients.static:  # new patients have no label
            hidden = self.study.label_only(self.name)
            mapping["patients"]["static"] = [name for name in static if name.lower() not in hidden]
        definitions = {
            "source": mapping,
            "task": task.model_dump(exclude=_NOT_ABOUT_INPUTS)
            | {"concepts": self.choice["concepts"], "extremes": task.scaling_rule}
            | {"exclude_concepts": self.choice["excluded"]},
            "concepts": {
                name: concept.model_dump(by_alias=True, exclude_none=True)
                for name, concept in concepts.items()
            },
        }
        return self.step(
            "preprocessing/definitions.json",
            "The concepts and the window, which each bundle carries.",
            function="icuflow.pipeline.carried:write_definitions",
            inputs={},
            settings={"definitions": definitions},
        )

    def min_age(self, source: str) -> float:
        default = layout_of(self.study.sources[source].origin).default_min_age
        return default if self.task.min_age is None else self.task.min_age
