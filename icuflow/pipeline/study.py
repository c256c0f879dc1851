"""The study file: its settings, their defaults, and messages for mistakes in it."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from icuflow import sql
from icuflow.errors import UserError
from icuflow.files import read_json
from icuflow.pipeline.concepts import Concept, Conversion, with_built_in
from icuflow.pipeline.settings import (
    MOST_CONCEPTS,
    RESERVED_NAMES,
    Name,
    Settings,
    explain,
    listed,
    require_known,
)
from icuflow.pipeline.sources import locate
from icuflow.pipeline.sources.layout import EXPORT_FORMAT, layout_of
from icuflow.pipeline.task_settings import AnyTask

FORMAT = 1
_LARGEST_BYTES = 10**7
Kind = Literal["mimic-iv", "eicu", "challenge-2012", "table", "meds"]


def _beside_study(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    try:
        return (folder / path.expanduser()).resolve()
    except (RuntimeError, OSError) as error:  # such as "~nobody"
        raise ValueError(f"is no usable path: {error}") from None


Folder = Annotated[Path, AfterValidator(_beside_study)]


class PatientsFile(Settings):
    """Each setting names a column. One that is not set is used if the file has it by this name."""

    OUTCOMES: ClassVar = ("outtime", "died", "kidney_failure", "follow_up")

    file: str = "patients"
    subject_id: str | None = None
    age: str | None = None
    sex: str | None = None
    group: str | None = None
    ethnicity: str | None = None
    insurance: str | None = None
    intime: str | None = None
    outtime: str | None = None
    died: str | None = None
    kidney_failure: str | None = None
    follow_up: str | None = None
    static: tuple[str, ...] = ()
    """Numeric columns to use as inputs."""

    @model_validator(mode="after")
    def _keeps_outcomes_out(self) -> Self:
        columns = {(getattr(self, name) or name).lower() for name in self.OUTCOMES}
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


class Code(Conversion):
    concept: Name


def _as_code(given: Any) -> Any:
    return {"concept": given} if isinstance(given, str) else given


class Source(Settings):
    kind: Kind
    path: Folder
    time_unit: Literal["minutes", "hours", "days", "weeks", "years"] | None = None
    patients: PatientsFile = PatientsFile()
    events: Annotated[tuple[EventsFile, ...], BeforeValidator(listed)] = Field(
        default=(EventsFile(),), min_length=1
    )
    codes: dict[str, Annotated[Code, BeforeValidator(_as_code)]] = {}
    exported_from: Kind | None = None
    """Found in the metadata of a MEDS dataset that icuflow wrote."""

    @property
    def origin(self) -> str:
        """The kind whose defaults hold. An export keeps those of its source."""
        return self.exported_from or self.kind

    @model_validator(mode="after")
    def _has_only_its_own_settings(self) -> Self:
        owners = dict.fromkeys(["time_unit", "patients", "events"], "table")
        for name, kind in (owners | {"codes": "meds"}).items():
            if name in self.model_fields_set and self.kind != kind:
                raise ValueError(f"{name} is a setting of the kind {kind!r} only")
        return self

    @model_validator(mode="after")
    def _knows_an_export(self) -> Self:
        for file in locate.meds_metadata(self.path, "dataset.json") if self.kind == "meds" else ():
            try:
                ours = dict(read_json(file)).get("icuflow", {"format": 0, "kind": "meds"})
                if ours["format"] > EXPORT_FORMAT:
                    raise UserError(f"{file} was made by a later icuflow. Upgrade to open it.")
                kind = TypeAdapter(Kind).validate_python(ours["kind"])
            except ValueError, TypeError, KeyError:
                raise UserError(f"{file} is damaged: it should hold a JSON object.") from None
            return self.model_copy(update={"exported_from": kind if ours["format"] else None})
        return self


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


class Study(Settings):
    format: int = FORMAT
    workspace: Folder = Field(Path("work"), validate_default=True)
    memory_gb: float = Field(4, ge=0.5)
    threads: int | None = Field(None, ge=1)
    sources: dict[Name, Source] = Field(min_length=1)
    tasks: dict[Name, AnyTask] = {}
    concepts: Annotated[dict[Name, Concept], BeforeValidator(with_built_in)] = Field(
        {}, validate_default=True, max_length=MOST_CONCEPTS
    )
    automation: Automation = Automation()
    cluster: Cluster | None = None
    _folder: Path = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._folder = (context or {}).get("folder", Path.cwd())

    @property
    def folder(self) -> Path:
        """That of the study file."""
        return self._folder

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
            if not layout_of(self.sources[task.source].origin).names_own_concepts:
                for setting in ("concepts", "exclude_concepts", "targets"):
                    names = getattr(task, setting, None) or ()
                    require_known(f"tasks.{name}.{setting}", names, self.concepts)
            places = {(self.sources[s].path, self.sources[s].patients.file) for s in task.sources}
            if len(places) < len(task.sources):
                raise ValueError(f"tasks.{name}.external: repeats the data of another source")
        return self


def load_study(path: Path) -> Study:
    try:
        if path.stat().st_size > _LARGEST_BYTES:
            raise UserError(f"{path} is over the limit of 10 MB for a study file.")
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return Study.model_validate(fields, context={"folder": path.absolute().parent})
    except OSError as error:
        raise UserError(f"Cannot read the study file {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        hint = (
            " Put a path with backslashes in 'single quotes'."
            if "\\" in str(error) or "hex" in str(error)
            else ""
        )
        raise UserError(f"{path} is not TOML in UTF-8: {error}.{hint}") from None
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error)}") from None
