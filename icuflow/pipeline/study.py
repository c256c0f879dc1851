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
from icuflow.pipeline.settings import Settings, explain, require_known

FORMAT = 1
# Columns and folders of the workspace that a name would collide with.
_RESERVED = ("hour", "stay_id", "models", "preprocessing")


def _beside_study(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).resolve()


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(values)) < len(values):
        raise ValueError("lists a value twice")
    return values


Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
Names = Annotated[tuple[Name, ...], AfterValidator(_distinct)]
Folder = Annotated[Path, AfterValidator(_beside_study)]
Seeds = Annotated[tuple[Annotated[int, Field(ge=0, lt=2**31)], ...], AfterValidator(_distinct)]


class Source(Settings):
    kind: Literal["mimic-iv", "eicu", "challenge-2012"]
    path: Folder


class MortalityTask(Settings):
    kind: Literal["icu-mortality"]
    source: str
    external: Names = ()
    models: Names = Field(("logistic", "lightgbm", "coi", "chirp"), min_length=1)
    settings: dict[str, dict[str, Any]] = {}
    """By model."""
    seeds: Seeds = Field((42, 43, 44, 45, 46), min_length=1)
    test_groups: tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] = ()
    split_seed: int = 42
    concepts: Names | None = Field(None, min_length=1)
    exclude_concepts: Names = ()
    min_age: float | None = Field(None, ge=0)
    window_hours: int = Field(48, ge=1, le=336)

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source, *self.external)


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
    tasks: dict[Name, MortalityTask] = {}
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
            if spelling in _RESERVED or plain.count(spelling) > 1:
                raise ValueError(f"the name {name!r} is reserved or too like another")
        return table

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if "?" in str(self.workspace):
            raise ValueError("workspace: Dagster cannot keep its history under a path with a '?'")
        for name, source in self.sources.items():
            if self.workspace.is_relative_to(source.path):
                raise ValueError(f"workspace: lies in sources.{name}.path, which is only read")
        derivable = [query.stem for query in (sql.FOLDER / "derived").glob("*.sql")]
        for name, concept in self.concepts.items():
            if concept.derive_from and name not in derivable:
                raise ValueError(f"concepts.{name}.derive_from: only {derivable} can be derived")
        for name, task in self.tasks.items():
            require_known(f"tasks.{name}.source", [task.source], self.sources)
            require_known(f"tasks.{name}.external", task.external, self.sources)
            require_known(f"tasks.{name}.concepts", task.concepts or (), self.concepts)
            require_known(f"tasks.{name}.exclude_concepts", task.exclude_concepts, self.concepts)
            if len({self.sources[source].path for source in task.sources}) < len(task.sources):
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
