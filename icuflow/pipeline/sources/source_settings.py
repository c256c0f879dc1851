"""The settings of a source in a study file."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from icuflow.errors import UserError
from icuflow.files import read_json
from icuflow.pipeline.concepts.dictionary import Conversion
from icuflow.pipeline.layouts import EXPORT_FORMAT, Layout, layout_of, source_kinds
from icuflow.pipeline.settings import Name, Settings, listed
from icuflow.pipeline.sources import locate


def _known_kind(kind: str) -> str:
    if kind not in source_kinds():
        raise ValueError(f"should be one of {', '.join(source_kinds())}")
    return kind


Kind = Annotated[str, AfterValidator(_known_kind)]


def _known_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError, ValueError:
        raise ValueError('is no encoding. Try "utf-8", "cp1252" or "utf-16"') from None
    return name


Encoding = Annotated[str, AfterValidator(_known_encoding)]


def _beside_study(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    try:
        return (folder / path.expanduser()).resolve()
    except (RuntimeError, OSError) as error:  # such as "~nobody"
        raise ValueError(f"is no usable path: {error}") from None


Folder = Annotated[Path, AfterValidator(_beside_study)]


class _File(Settings):
    encoding: Encoding | None = None
    """By default, the source's."""
    id_from_file_name: bool = False


class PatientsFile(_File):
    """Each setting names a column. One that is not set is used if the file has it by this name."""

    OUTCOMES: ClassVar = ("outtime", "discharged", "died", "kidney_failure", "follow_up")

    file: str = "patients"
    subject_id: str | None = None
    age: str | None = None
    sex: str | None = None
    group: str | None = None
    ethnicity: str | None = None
    insurance: str | None = None
    intime: str | None = None
    outtime: str | None = None
    discharged: str | None = None
    """Read only if it is set, since a column of this name often holds yes or no."""
    stay_id: str | None = None
    died: str | None = None
    kidney_failure: str | None = None
    follow_up: str | None = None
    static: tuple[str, ...] = ()
    """Numeric columns to read as concepts."""
    codes: dict[Literal["sex", "died", "kidney_failure"], dict[str, str | bool]] = {}
    """What each code in these columns means."""


class EventsFile(_File):
    file: str = "events"
    subject_id: str = "subject_id"
    time: str = "time"
    known_at: str | None = None
    stop: str | None = None
    concept: str = "concept"
    value: str = "value"
    unit: str | None = None
    rename: dict[str, Name] = {}
    """In a long file: the concept that a name in it stands for."""
    values: dict[str, Name] = {}
    """Makes it a wide file: the concept that each listed column holds."""


class Code(Conversion):
    concept: Name
    unit: str | None = None
    is_stop: bool = False
    """Whether the code marks a treatment's end."""


def _as_code(given: Any) -> Any:
    return {"concept": given} if isinstance(given, str) else given


class Source(Settings):
    kind: Kind
    path: Folder
    encoding: Encoding = "utf-8"
    timezone: str | None = None
    """Where times with an offset from UTC are moved to, as those with none are taken to be."""
    ignore_columns: tuple[str, ...] = ()
    units: dict[Name, str] = {}
    label_only: tuple[Name, ...] = ()
    """Concepts for a task's own SQL, which are never inputs."""
    treatments: tuple[Name, ...] = ()
    """Those that its files would show, though nobody in them has a row."""
    fill_ids: bool = False
    time_unit: Literal["minutes", "hours", "days", "weeks", "years"] | None = None
    patients: PatientsFile = PatientsFile()
    events: Annotated[tuple[EventsFile, ...], BeforeValidator(listed)] = Field(
        default=(EventsFile(),), min_length=1
    )
    codes: dict[str, Annotated[Code, BeforeValidator(_as_code)]] = {}
    unit_column: str | None = None
    stop_column: str | None = None
    # In the MIMIC-IV demo, 95% of routine results are filed within 3.4 hours.
    lab_delay_hours: float = Field(4, ge=0, le=240)
    """When a result counts as known, where MIMIC-IV's codes give only its draw."""
    exported_from: Kind | None = None
    """Found in the metadata of a MEDS dataset that icuflow wrote."""

    @property
    def layout(self) -> Layout:
        """Of its files."""
        return layout_of(self.kind)

    @property
    def origin(self) -> str:
        """The kind whose defaults hold. An export keeps those of its source."""
        return self.exported_from or self.kind

    @property
    def traits(self) -> Layout:
        """What its data are like, which for an export is as they were at their origin."""
        return layout_of(self.origin)

    @property
    def mapped_concepts(self) -> set[str]:
        in_files = (
            n for file in self.events for n in (*file.rename.values(), *file.values.values())
        )
        return {*in_files, *(code.concept for code in self.codes.values())}

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        if name not in available_timezones():
            raise ValueError('is no time zone. Name one such as "Europe/Paris"')
        return name

    @model_validator(mode="after")
    def _has_only_its_own_settings(self) -> Self:
        for name in sorted(self.model_fields_set):
            kinds = [kind for kind in source_kinds() if name in layout_of(kind).settings]
            if kinds and self.kind not in kinds:
                raise ValueError(
                    f"{name} is a setting of the kind {' or '.join(map(repr, kinds))} only"
                )
        return self

    @model_validator(mode="after")
    def _keeps_outcomes_out(self) -> Self:
        people = self.patients
        outcomes = {(getattr(people, name) or name).lower() for name in people.OUTCOMES}
        if leaking := outcomes & {name.lower() for name in people.static} - set(self.label_only):
            raise ValueError(
                f"patients.static: {leaking.pop()} is an outcome, and cannot be an input"
            )
        return self

    @model_validator(mode="after")
    def _knows_an_export(self) -> Self:
        for file in (
            locate.meds_metadata(self.path, "dataset.json") if self.layout.may_be_export else ()
        ):
            try:
                ours = dict(read_json(file)).get("icuflow", {"format": 0, "kind": self.kind})
                if ours["format"] > EXPORT_FORMAT:
                    raise UserError(f"{file} was made by a later icuflow. Upgrade to open it.")
                kind = TypeAdapter(Kind).validate_python(ours["kind"])
            except ValueError, TypeError, KeyError:
                raise UserError(f"{file} is damaged: it should hold a JSON object.") from None
            return self.model_copy(update={"exported_from": kind if ours["format"] else None})
        return self
