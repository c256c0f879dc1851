"""The study file: its settings, their defaults, and messages for mistakes in it."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from icuflow import sql
from icuflow.errors import UserError
from icuflow.pipeline.concepts import Concept, with_built_in
from icuflow.pipeline.settings import RESERVED_NAMES, Settings, explain, require_known

FORMAT = 1


def _beside_study(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).resolve()


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(values)) < len(values):
        raise ValueError("lists a value twice")
    return values


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Days = Annotated[int, Field(ge=1, le=10_000)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
Names = Annotated[tuple[Name, ...], AfterValidator(_distinct)]
Folder = Annotated[Path, AfterValidator(_beside_study)]
Seeds = Annotated[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], AfterValidator(_distinct)]


class PatientsFile(Settings):
    """Each setting names a column. One that is not set is used if the file has it by this name."""

    file: str = "patients"
    subject_id: str | None = None
    age: str | None = None
    sex: str | None = None
    group: str | None = None
    intime: str | None = None
    outtime: str | None = None
    died: str | None = None
    kidney_failure: str | None = None
    follow_up: str | None = None
    static: tuple[str, ...] = ()
    """Numeric columns to use as inputs."""

    @model_validator(mode="after")
    def _keeps_outcomes_out(self) -> Self:
        outcomes = ("outtime", "died", "kidney_failure", "follow_up")
        columns = {(getattr(self, name) or name).lower() for name in outcomes}
        if leaking := columns & {name.lower() for name in self.static}:
            raise ValueError(f"static: {leaking.pop()} is an outcome, and cannot be an input")
        return self


class EventsFile(Settings):
    file: str = "events"
    subject_id: str = "subject_id"
    time: str = "time"
    known_at: str | None = None
    concept: str = "concept"
    value: str = "value"
    rename: dict[str, Name] = {}
    """In a long file: the concept that a name in it stands for."""
    values: dict[str, Name] = {}
    """Makes it a wide file: the concept that each listed column holds."""


class Source(Settings):
    kind: Literal["mimic-iv", "eicu", "challenge-2012", "table"]
    path: Folder
    time_unit: Literal["minutes", "hours", "days", "weeks", "years"] | None = None
    patients: PatientsFile = PatientsFile()
    events: Annotated[tuple[EventsFile, ...], BeforeValidator(_listed)] = Field(
        default=(EventsFile(),), min_length=1
    )

    @model_validator(mode="after")
    def _maps_only_a_table(self) -> Self:
        if self.kind != "table" and (extra := self.model_fields_set - {"kind", "path"}):
            raise ValueError(f"{min(extra)} is a setting of the kind 'table' only")
        return self


class Task(Settings):
    source: str
    external: Names = ()
    models: Names = Field(min_length=1)
    settings: dict[Name, dict[str, Any]] = {}
    """By the names in `models`. A `model` among them makes that name a variant of the model."""
    seeds: Seeds = Field((42, 43, 44, 45, 46), min_length=1)
    test_groups: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] = ()
    split_seed: int = Field(42, ge=0, lt=2**31)
    concepts: Names | None = Field(None, min_length=1)
    exclude_concepts: Names = ()
    min_age: float | None = Field(None, ge=0)

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source, *self.external)


class MortalityTask(Task):
    kind: Literal["icu-mortality"]
    models: Names = Field(("logistic", "lightgbm", "coi", "chirp"), min_length=1)
    window_hours: int = Field(48, ge=1, le=336)


class ForecastTask(Task):
    kind: Literal["kidney-forecast"]
    models: Names = Field(("last_value", "lightgbm", "eigen_transformer"), min_length=1)
    targets: Names = Field(("egfr",), min_length=1, max_length=16)
    horizon_days: Annotated[
        tuple[Days, ...], BeforeValidator(_listed), AfterValidator(_distinct)
    ] = Field((30, 90, 180), min_length=1, max_length=16)
    history_days: int = Field(180, ge=2, le=1825)
    daily_value: Literal["mean", "last"] = "mean"
    include_dialysis: bool = False
    coverage: float = Field(0.9, ge=0.5, le=0.99)
    experiments: tuple[Literal["ablation", "heads"], ...] = ()


class FailureTask(Task):
    kind: Literal["kidney-failure"]
    models: Names = Field(("logistic", "lightgbm", "coi"), min_length=1)
    visits: int = Field(8, ge=1, le=120)
    days_per_visit: Days = 91
    min_visits: int = Field(2, ge=1)
    horizon_days: Days = 730


AnyTask = Annotated[MortalityTask | ForecastTask | FailureTask, Field(discriminator="kind")]


class Automation(Settings):
    schedule: str | None = None
    timezone: str = "UTC"
    watch: bool = False
    settle_seconds: float = Field(default=60, ge=1)


class Study(Settings):
    format: int = FORMAT
    workspace: Folder = Field(Path("work"), validate_default=True)
    memory_gb: float = Field(4, ge=0.5)
    threads: int | None = Field(None, ge=1)
    sources: dict[Name, Source] = Field(min_length=1)
    tasks: dict[Name, AnyTask] = {}
    concepts: Annotated[dict[Name, Concept], BeforeValidator(with_built_in)] = Field(
        {}, validate_default=True
    )
    automation: Automation = Automation()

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
            if source.kind != "table" and self.workspace.is_relative_to(source.path):
                raise ValueError(f"workspace: lies in sources.{name}.path, which is only read")
        derivable = [query.stem for query in (sql.FOLDER / "derived").glob("*.sql")]
        for name, concept in self.concepts.items():
            if concept.derive_from and name not in derivable:
                raise ValueError(f"concepts.{name}.derive_from: only {derivable} can be derived")
        for name, task in self.tasks.items():
            require_known(f"tasks.{name}.source", [task.source], self.sources)
            require_known(f"tasks.{name}.external", task.external, self.sources)
            if self.sources[task.source].kind != "table":  # a table may have any concept
                for setting in ("concepts", "exclude_concepts", "targets"):
                    listed = getattr(task, setting, None) or ()
                    require_known(f"tasks.{name}.{setting}", listed, self.concepts)
            places = {(self.sources[s].path, self.sources[s].patients.file) for s in task.sources}
            if len(places) < len(task.sources):
                raise ValueError(f"tasks.{name}.external: repeats the data of another source")
        return self


def load_study(path: Path) -> Study:
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Study.model_validate(fields, context={"folder": path.absolute().parent})
    except OSError as error:
        raise UserError(f"Cannot read the study file {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not TOML in UTF-8: {error}") from None
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error)}") from None
