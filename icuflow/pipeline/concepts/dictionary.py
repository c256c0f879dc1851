"""The concept dictionary: what each variable is, and where each source keeps it."""

import re
import tomllib
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from icuflow import sql
from icuflow.pipeline.concepts.units import plain_unit
from icuflow.pipeline.layouts import source_kinds
from icuflow.pipeline.settings import Settings, require_known

# The codes that mark a MEDS record's turning points, as the standard and its converters write them.
MEDS_MARKS = {
    "MEDS_BIRTH": "birth",
    "MEDS_DEATH": "death",
    "GENDER//F": "female",
    "GENDER//M": "male",
    "ICU_ADMISSION": "icu_admission",
    "ICU_DISCHARGE": "icu_discharge",
    "HOSPITAL_DISCHARGE": "hospital_discharge",
}
Factor = Annotated[float, Field(gt=0)]


class Range(Settings):
    """`min` and `max` are valid values themselves; `above` and `below` are not."""

    min: float | None = None
    above: float | None = None
    max: float | None = None
    below: float | None = None

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        lows = [bound for bound in (self.min, self.above) if bound is not None]
        highs = [bound for bound in (self.max, self.below) if bound is not None]
        if len(lows) != 1 or len(highs) != 1 or not -1e9 <= lows[0] <= highs[0] <= 1e9:
            raise ValueError("needs `min` or `above`, then a larger `max` or `below`, within ±1e9")
        return self


class Conversion(Settings):
    scale: float = 1.0
    convert: Literal["to_celsius", "to_percent", "to_ionized_mmol", "to_negative"] | None = None


class Item(Conversion):
    """One place where a source keeps a concept."""

    table: str
    item: Annotated[str, Field(coerce_numbers_to_str=True)]
    """An item id, a lab's name or a column; in eICU's intakeOutput, a regular expression."""
    label: str | None = None
    """MIMIC-IV: what its dictionary must call the item. eICU's nurseCharting: the value's name."""
    fluid: str = "Blood"
    unless: str | None = None
    """A regular expression that rules out rows that `item` matched."""
    flag_text: str | None = None
    """Makes the value 1 where the row's text is this, and else 0."""
    arterial_only: bool = False
    words: dict[str, float] = {}
    """eICU's nurseCharting: the number that each of these texts stands for."""
    priority: int = Field(0, ge=0, le=100)
    """eICU: in each hour, only the items with the lowest number that have a value count."""

    @field_validator("unless")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"is not a regular expression: {error}") from None
        return pattern


class Concept(Settings):
    kind: Literal["vital", "lab"]
    unit: str
    other_units: dict[str, Factor | tuple[Factor, float]] = {}
    """How many of each make one of ours; or that, and its value at our zero."""
    valid: Range
    usual: tuple[float, float, float] | None = None
    """Nearly all values of even a very sick cohort lie between the first and the last of these.
    The middle one is typical."""
    aggregate: Literal["mean", "last", "min", "max", "sum"] = "mean"
    derive_from: tuple[str, ...] = ()
    """Where a source does not report it, `sql/derived/<concept>.sql` computes it from these."""
    model_config = Settings.model_config | {"extra": "allow"}
    __pydantic_extra__: dict[str, tuple[Item, ...]] = Field(init=False)
    """Its items, under the name of each kind of source that has some."""

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields and key not in source_kinds():
                raise ValueError(f"{key} is an unknown setting")
        return given

    def items(self, source_kind: str) -> tuple[Item, ...]:
        """A table or MEDS has none: its own files name their concepts."""
        return self.__pydantic_extra__.get(source_kind, ())


def built_in() -> dict[str, dict[str, Any]]:
    """A kind of source may list its items in an `items.toml` of its own."""
    concepts = _read(Path(__file__).with_name("concepts.toml"))
    for path in sorted(sql.FOLDER.glob("*/items.toml")):
        for name, items in _read(path).items():
            concepts[name][path.parent.name.replace("_", "-")] = items
    return concepts


@cache
def condition_sets() -> dict[str, Any]:
    return _read(Path(__file__).with_name("conditions.toml"))


def _read(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


def with_built_in(entries: Any) -> Any:
    """The dictionary with a study's entries laid over it, key by key."""
    if not isinstance(entries, dict):
        return entries
    concepts = built_in()
    for name, entry in entries.items():
        ours = concepts.get(name, {})
        if not isinstance(entry, dict):
            concepts[name] = entry
        elif not ours and "kind" not in entry and get_close_matches(name.lower(), concepts):
            require_known("concepts", [name], concepts)  # it was meant to change one of ours
        elif ours and plain_unit(str(entry.get("unit", ours["unit"]))) != plain_unit(ours["unit"]):
            # Our conversions and equations hold for our unit only.
            for other in concepts.values():
                if isinstance(other, dict) and name in other.get("derive_from", ()):
                    del other["derive_from"]
            concepts[name] = ours | {"other_units": {}, "usual": None} | entry
        else:
            units = entry.get("other_units", {})
            units = ours.get("other_units", {}) | units if isinstance(units, dict) else units
            concepts[name] = ours | entry | {"other_units": units}
    return concepts


def available(concepts: dict[str, Concept], source_kind: str) -> list[str]:
    """The concepts that a kind of source records or can derive."""
    recorded = {name for name, concept in concepts.items() if concept.items(source_kind)}
    derived = {n for n, c in concepts.items() if c.derive_from and recorded >= set(c.derive_from)}
    return sorted(recorded | derived)
