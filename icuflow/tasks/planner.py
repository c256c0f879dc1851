"""The steps that every kind of task has, and what its own planning starts from."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

from icuflow.pipeline import schemas
from icuflow.pipeline.concepts.dictionary import Concept, built_in
from icuflow.pipeline.sources.source_settings import Source
from icuflow.pipeline.step_settings import Alarms, Choice, Grid, Screening, Split
from icuflow.store.schema import Schema
from icuflow.store.step import LITTLE, Call, Step, StepOptions, call, paths
from icuflow.store.wiring import unimported
from icuflow.tasks.settings import TaskSettings

with unimported():
    from icuflow.pipeline.features.imputation import fit_imputer
    from icuflow.pipeline.features.scaling import fit_scaling
    from icuflow.pipeline.splits.partition import build_partition

if TYPE_CHECKING:
    from icuflow.pipeline.features.imputation import Sampler
    from icuflow.pipeline.features.scaling import TrainingValues
    from icuflow.pipeline.report.results import TaskSection


@dataclass(frozen=True)
class PlannedSource:
    name: str
    settings: Source
    tables: dict[str, Step]
    """Its common tables."""
    staged: dict[str, Step]
    has_labels: bool
    states: list[str]
    """The concepts that hold until they change."""
    _shared: list[Step] = field(default_factory=list)

    def shared(
        self,
        table: str,
        description: str,
        does: Call,
        schema: Schema,
        **fields: Unpack[StepOptions],
    ) -> Step:
        """One step for all the tasks that ask for the same."""
        if same := [step for step in self._shared if step.call == does]:
            return same[0]
        others = sum(step.call.function == does.function for step in self._shared)
        name = f"sources/{self.name}/{table}" + f"_{others + 1}" * bool(others)
        file = f"{name}.parquet"
        fields["schemas"] = {file.rpartition("/")[2]: schema}
        self._shared.append(Step(name, "cohort", description, file, does, **fields))
        return self._shared[-1]


@dataclass(frozen=True)
class Prepared:
    """A task's steps up to its tensors. Tables are by source."""

    examples: dict[str, Step]
    partitions: dict[str, Step]
    values: dict[str, Step]
    """Measurements in clinical units."""
    tensors: dict[str, dict[str, Step]]
    """By source, then by representation."""
    fitted: dict[str, Step]
    """The `scaling` and the `imputer`."""
    grid: Grid | None = None
    takes_turns: bool = False
    """Whether each seed holds out another fold."""
    calibration_settings: dict[str, float] = field(default_factory=dict)
    for_users: list[Step] = field(default_factory=list)
    """Outputs that no other step reads."""
    audit: Step | None = None
    """Tables for the task's own section of the report."""
    section: TaskSection | None = None
    alarms: Alarms | None = None
    """For a task that predicts again and again."""
    selection: Step | None = None
    """For new patients: the `stay_id`s that the user's own rule for the cohort would take."""
    step_width: float | None = None
    """Lets a bundle refuse a record that spans few steps, if no rule of the cohort judges that."""


@dataclass(frozen=True)
class TaskPlanner:
    name: str
    task: TaskSettings
    trained_on: Source
    sources: list[PlannedSource]
    """The one to train on, if any, comes first."""
    dictionary: dict[str, Concept]
    conditions: list[str]
    inputs: list[str] | None
    """With none, all that a user's table holds but the `excluded`."""
    excluded: list[str]
    bundled: dict[str, Step] | None = None
    """A bundle's scaling and imputer, which take the place of fitted ones."""

    @property
    def concepts(self) -> dict[str, Concept]:
        return {n: c for n, c in self.dictionary.items() if self.inputs is None or n in self.inputs}

    @property
    def aggregates(self) -> dict[str, str]:
        return {name: c.aggregate for name, c in self.concepts.items() if c.aggregate != "mean"}

    @property
    def volumes(self) -> list[str]:
        return [name for name, rule in self.aggregates.items() if rule == "sum"]

    @property
    def zero_filled(self) -> list[str]:
        return self.volumes if self.task.volume_fill == "zero" else []

    @property
    def kinds(self) -> dict[str, str]:
        return {name: c.kind for name, c in self.concepts.items() if c.kind != "vital"}

    def states(self, source: PlannedSource) -> list[str]:
        return [name for name in source.states if self.inputs is None or name in self.inputs]

    @property
    def units(self) -> dict[str, dict[str, Any]]:
        """What each concept's unit is judged by."""
        keys = {"unit", "other_units", "usual"}
        return {name: concept.model_dump(include=keys) for name, concept in self.concepts.items()}

    def fixed_units(self, source: PlannedSource) -> list[str]:
        """A database's items are in our units, unless the study has changed what those are."""
        ours = {} if source.settings.layout.names_own_concepts else built_in()
        changed = [
            name
            for name, c in self.concepts.items()
            if name in ours and ours[name]["unit"] != c.unit
        ]
        return [name for name in self.concepts if ours and name not in changed]

    def trains_on(self, source: PlannedSource) -> bool:
        return source.name == self.task.source

    def min_age(self, source: PlannedSource) -> float:
        given = self.task.min_age
        return source.settings.traits.default_min_age if given is None else given

    def choice(self, source: PlannedSource) -> Choice:
        settings = {"concepts": self.task.concepts, "exclude_concepts": self.task.exclude_concepts}
        named = {
            f"tasks.{self.name}.{setting}": unknown
            for setting, names in settings.items()
            if self.trains_on(source) and (unknown := sorted({*(names or ())} - {*self.dictionary}))
        }
        defined = sorted(self.dictionary) * bool(named)
        return Choice(concepts=self.inputs, excluded=self.excluded, named=named, defined=defined)

    def screening(
        self, source: PlannedSource, unit: str, ids: tuple[str, ...], rules: dict[str, str]
    ) -> Screening:
        may_be_empty = not source.has_labels
        return Screening(
            source=source.name, unit=unit, ids=[*ids], rules=rules, may_be_empty=may_be_empty
        )

    def step(
        self,
        path: str,
        description: str,
        does: Call,
        name: str = "",
        layer: str = "features",
        schema: Schema | None = None,
        **fields: Unpack[StepOptions],
    ) -> Step:
        """`path` is within the task's folder, and `schema` is of that file."""
        if schema:
            fields["schemas"] = {path.rpartition("/")[2]: schema, **fields.get("schemas", {})}
        name = f"tasks/{self.name}/{name or path.partition('.')[0]}"
        return Step(name, layer, description, f"tasks/{self.name}/{path}", does, **fields)

    def examples(
        self, source: PlannedSource, description: str, does: Call, *sql: str, **beside: Schema
    ) -> Step:
        """`beside` has any tables of the task's own, by name."""
        path = f"{source.name}/examples.parquet"
        beside |= {"attrition": schemas.ATTRITION, "excluded": schemas.EXCLUDED}
        return self.step(
            path,
            description,
            does,
            layer="cohort",
            schema=schemas.EXAMPLES,
            schemas=schemas.as_files(beside),
            sql=(*sql, "macros"),
        )

    def partition(self, source: PlannedSource, examples: Step) -> Step:
        task = self.task
        split = Split(
            seed=task.split_seed,
            validation=task.validation_share,
            test=task.test_share,
            test_groups=sorted(task.test_groups),
            takes_own=not task.chooses_its_split and source.settings.traits.has_own_splits,
        )
        return self.step(
            f"{source.name}/partition.parquet",
            "The examples with their split and fold and, in `cohort.parquet`, each person's first.",
            call(
                build_partition,
                examples=examples.path,
                split=split if self.trains_on(source) else None,
            ),
            name=f"{source.name}/cohort",
            layer="cohort",
            schemas=schemas.as_files(dict.fromkeys(["partition", "cohort"], schemas.PARTITION)),
            needs=LITTLE,
            sql=("splits/partition",),
            checks=("splits_are_disjoint",),
        )

    def preprocessing(
        self,
        partition: Step,
        tables: dict[str, Step],
        training_values: TrainingValues,
        sample: Sampler,
        targets: tuple[str, ...] = (),
        after: tuple[Step, ...] = (),
    ) -> dict[str, Step]:
        """The imputer is fitted on the table called `grid`."""
        scaling = self.step(
            "preprocessing/scaling.json",
            "Percentiles, means and deviations of the training patients.",
            call(
                fit_scaling,
                partition=partition.path,
                tables=paths(tables),
                training_values=training_values,
                extremes=self.task.scaling_rule,
                targets=[*targets],
            ),
            after=after,
        )
        imputer = self.step(
            "preprocessing/imputer.json",
            "MICE models, fitted on the training patients.",
            call(
                fit_imputer,
                partition=partition.path,
                values=tables["grid"].path,
                scaling=scaling.path,
                sample=sample,
                zero_filled=self.zero_filled,
            ),
        )
        return {"scaling": scaling, "imputer": imputer}
