"""The study file: its settings, their defaults, and messages for mistakes in it."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from graphlib import CycleError
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from icuflow import sql
from icuflow.errors import UserError
from icuflow.pipeline.concepts.derivation import in_order, with_dependents
from icuflow.pipeline.concepts.dictionary import (
    MEDS_MARKS,
    Concept,
    available,
    condition_sets,
    needs_of,
    with_built_in,
)
from icuflow.pipeline.settings import (
    MOST_CONCEPTS,
    RESERVED_NAMES,
    Name,
    Settings,
    explain,
    require_known,
)
from icuflow.pipeline.sources.source_settings import Folder, Source
from icuflow.store.step import Resources
from icuflow.tasks.kind import TaskKind, task_kinds

FORMAT = 1
_LARGEST_BYTES = 10**7

if TYPE_CHECKING:
    AnyTask = TaskKind
else:
    AnyTask = Annotated[Union[*task_kinds().values()], Field(discriminator="kind")]


class Automation(Settings):
    schedule: str | None = None
    timezone: str = "UTC"
    watch: bool = False
    settle_seconds: float = Field(default=60, ge=1)


class Cluster(Settings):
    address: str
    gpus_per_fit: float | None = Field(None, ge=0, le=1)

    @field_validator("address")
    @classmethod
    def _names_a_cluster(cls, address: str) -> str:
        if not re.fullmatch(r"auto|[^/]+:\d+", address):
            raise ValueError('must be "auto" or "host:port"')
        return address


def _dictionary(entries: Any, info: ValidationInfo) -> Any:
    """A bundle has its own, whatever ours has gained since."""
    return entries if (info.context or {}).get("is_bundle") else with_built_in(entries)


class Study(Settings):
    format: int = FORMAT
    workspace: Folder = Field(Path("work"), validate_default=True)
    memory_gb: float = Field(4, ge=0.5)
    threads: int | None = Field(None, ge=1)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    sources: dict[Name, Source] = Field(min_length=1)
    tasks: dict[Name, AnyTask] = {}
    concepts: Annotated[dict[Name, Concept], BeforeValidator(_dictionary)] = Field(
        {}, validate_default=True, max_length=MOST_CONCEPTS
    )
    automation: Automation = Automation()
    cluster: Cluster | None = None
    _folder: Path = PrivateAttr()
    _conditions: dict[str, Any] = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._folder = (context or {}).get("folder", Path.cwd())
        self._conditions = (context or {}).get("conditions") or condition_sets()

    @property
    def conditions(self) -> dict[str, Any]:
        """Ours, or those that a bundle learned from."""
        return self._conditions

    @property
    def folder(self) -> Path:
        """That of the study file."""
        return self._folder

    @property
    def resources(self) -> Resources:
        cluster = self.cluster and self.cluster.model_dump()
        return Resources(self.memory_gb, self.threads, self.folder, cluster or None, self.device)

    def label_only(self, task: str) -> set[str]:
        """The concepts that are no input of the task, with those derived from them.

        A user's own concept that the label is made from is most likely the label itself.
        """
        sources = [self.sources[name] for name in self.tasks[task].sources]
        static = {column.lower() for source in sources for column in source.patients.static}
        names = {name for source in sources for name in source.label_only}
        measured = {name for name, concept in self.concepts.items() if not concept.state}
        names |= self.tasks[task].named_by_label - (measured - static)
        return with_dependents(needs_of(self.concepts), names)

    def left_out(self, name: str) -> set[str]:
        """The concepts that are no inputs of a task that names none."""
        task = self.tasks[name]
        formulas = {n: concept.needs for n, concept in self.concepts.items() if concept.formula}
        names = with_dependents(formulas, task.exclude_concepts) | {*task.UNUSUAL_CONCEPTS}
        unusual = {n for n, concept in self.concepts.items() if not concept.is_input}
        names |= unusual - {*task.ALSO_USUAL}
        return names | self.label_only(name) | set(() if task.TAKES_FORMULAS else formulas)

    def comparators_of(self, name: str) -> dict[str, str]:
        """Those that a task names, or else all that it could show, each with its concept."""
        task, source = self.tasks[name], self.sources[self.tasks[name].source]
        offered = set(self.concepts) - self.label_only(name)
        if not source.traits.names_own_concepts:
            offered &= set(available(self.concepts, source.origin))
        if lacking := [
            x for x, concept in task.named_comparators.items() if concept not in offered
        ]:
            raise UserError(f"tasks.{name}.models: sources.{task.source} has no {lacking[0]}.")
        return task.named_comparators or {n: x for n, x in task.COMPARATORS.items() if x in offered}

    def concepts_in(self, source: str) -> dict[str, Concept]:
        """As that source keeps them."""
        if self.sources[source].traits.has_treatments:
            return self.concepts
        return {
            name: c.model_copy(update={"state": None}) if c.state and not c.formula else c
            for name, c in self.concepts.items()
        }

    def inputs_of(self, name: str) -> list[str] | None:
        """The concepts that a task names, or its usual ones. None for all in a user's files."""
        task, source = self.tasks[name], self.sources[self.tasks[name].source]
        required = {concept for names in task.required_concepts.values() for concept in names}
        if excluded := required & set(task.exclude_concepts):
            raise UserError(f"tasks.{name}.exclude_concepts: {min(excluded)} is a target.")
        chosen = set(task.concepts or ())
        if not source.traits.names_own_concepts:
            offered = set(available(self.concepts, source.origin))
            if lacking := sorted((chosen | required) - offered):
                raise UserError(f"tasks.{name}: {source.origin} has no {', '.join(lacking)}.")
            chosen = chosen or (offered & set(task.USUAL_CONCEPTS or offered)) - self.left_out(name)
        elif not chosen:
            return None
        return sorted((chosen | required) - set(task.exclude_concepts))

    @field_validator("format")
    @classmethod
    def _is_known(cls, value: int) -> int:
        if value > FORMAT:
            raise ValueError("this study needs a later icuflow")
        return value

    @field_validator("sources", "tasks", "concepts")
    @classmethod
    def _names_are_usable(cls, table: dict[str, Any]) -> dict[str, Any]:
        # Dagster reads "-" as "_", and DuckDB and some file systems ignore case.
        plain = [name.lower().replace("-", "_") for name in table]
        for name, spelling in zip(table, plain, strict=True):
            if spelling in RESERVED_NAMES or plain.count(spelling) > 1:
                raise ValueError(f"the name {name!r} is reserved or too like another")
        return table

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if "?" in str(self.workspace):
            raise ValueError("workspace: Dagster cannot keep its history under a path with a '?'")
        for name, source in self.sources.items():
            # A table's few files often lie beside the study file, and are never searched for.
            if source.layout.is_searched and self.workspace.is_relative_to(source.path):
                raise ValueError(f"workspace: lies in sources.{name}.path, which is only read")
            outputs = [self.workspace / folder for folder in ("sources", "tasks", ".icuflow")]
            if any(map(source.path.is_relative_to, outputs)):
                raise ValueError(f"sources.{name}.path: lies where runs write. Move the files")
        derivable = [query.stem for query in (sql.FOLDER / "derived").glob("*.sql")]
        for name, concept in self.concepts.items():
            if concept.derive_from and name not in derivable:
                raise ValueError(f"concepts.{name}.derive_from: only {derivable} can be derived")
        self._check_formulas()
        for name, task in self.tasks.items():
            require_known(f"tasks.{name}.source", [task.source], self.sources)
            require_known(f"tasks.{name}.external", task.external, self.sources)
            inputs = {"concepts": task.concepts or (), **task.required_concepts}
            if not self.sources[task.source].traits.names_own_concepts:
                for setting, names in (
                    inputs | {"exclude_concepts": task.exclude_concepts}
                ).items():
                    require_known(f"tasks.{name}.{setting}", names, self.concepts)
            asked = {concept for names in inputs.values() for concept in names}
            if hidden := asked & self.label_only(name):
                raise ValueError(
                    f"tasks.{name}: {min(hidden)} is label_only, and cannot be an input"
                )
            places = {(self.sources[s].path, self.sources[s].patients.file) for s in task.sources}
            if len(places) < len(task.sources):
                raise ValueError(f"tasks.{name}.external: repeats the data of another source")
        return self

    def _check_formulas(self) -> None:
        needs = needs_of(self.concepts)
        try:
            in_order(needs)
        except CycleError as error:
            circle = " needs ".join(reversed(error.args[1]))
            raise ValueError(f"concepts: {circle}, which is a circle") from None
        if not any(source.layout.names_own_concepts for source in self.sources.values()):
            for name, parts in needs.items():
                require_known(f"concepts.{name}.parts", parts, self.concepts)
        treatments = [name for name, c in self.concepts.items() if c.state == "treatment"]
        for name, source in self.sources.items():
            require_known(f"sources.{name}.treatments", source.treatments, treatments)


def load_study(path: Path) -> Study:
    try:
        study = Study.model_validate(read_toml(path), context={"folder": path.absolute().parent})
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error)}") from None
    refuse_misspelt_concepts(study)
    return study


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _LARGEST_BYTES:
            raise UserError(f"{path} is over the limit of 10 MB for a study file.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read the study file {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        hint = (
            " Put a path with backslashes in 'single quotes'."
            if "\\" in str(error) or "hex" in str(error)
            else ""
        )
        raise UserError(f"{path} is not TOML in UTF-8: {error}.{hint}") from None


def refuse_misspelt_concepts(study: Study, others: Iterable[str] = ()) -> None:
    """A source may name a new concept, but one that is a letter off ours would lose its checks."""
    known = [*study.concepts, *MEDS_MARKS.values(), *others]
    for name, source in study.sources.items():
        for concept in {given.lower() for given in source.mapped_concepts} - set(known):
            for close in difflib.get_close_matches(concept, known, n=1, cutoff=0.9):
                if not concept.startswith(f"{close}_"):
                    raise UserError(
                        f"sources.{name}: the concept {concept!r} is unknown. Did you mean "
                        f"{close!r}? If it is another, define it under [concepts.{concept}]."
                    )
