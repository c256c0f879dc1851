"""The concept dictionary: what each variable is, and where each source keeps it."""

import tomllib
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from icuflow import sql
from icuflow.pipeline.concepts.derivation import (
    OF_A_STAY,
    Codes,
    Hours,
    Needs,
    Part,
    Pattern,
    derivable,
)
from icuflow.pipeline.concepts.units import plain_unit
from icuflow.pipeline.layouts import layout_of, source_kinds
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
# In this order, since a raw row that gives two concepts counts for the first in the ledger.
_FILES = ("concepts", "treatments", "derived", "scores", "comorbidities")
_WHOLE_DEFINITION = {"kind", "unit", "valid"}
_OF_STATES_AND_FORMULAS = ("state", "formula", "parts", "at", "first_hours", "codes", "is_input")
Factor = Annotated[float, Field(gt=0)]
Convert = Literal[
    "to_celsius", "to_percent", "to_ionized_mmol", "to_negative", "to_flag", "to_hours_before"
]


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
    convert: Convert | None = None


class Item(Conversion):
    """One place where a source keeps a concept."""

    table: str
    item: Annotated[str, Field(coerce_numbers_to_str=True)]
    """An id, a name or a column; in some tables a regular expression; "*" for all other ids."""
    label: str | None = None
    """MIMIC-IV: what its dictionary must call the item. eICU's nurseCharting: the value's name."""
    fluid: str = "Blood"
    unless: Pattern | None = None
    """A regular expression that rules out rows that `item` matched."""
    flag_text: str | None = None
    """Makes the value 1 where the row's text is this, and else 0."""
    arterial_only: bool = False
    words: dict[str, float] = {}
    """eICU's nurseCharting: the number that each of these texts stands for."""
    priority: int = Field(0, ge=0, le=100)
    """eICU: in each hour, only the items with the lowest number that have a value count.
    For a treatment, it decides only between rows of the same moment."""
    yes: Pattern | None = None
    no: Pattern | None = None
    """With `yes`, they make a flag of the row's text. Either can be left out."""
    lasts_hours: Hours | None = None
    """A treatment's row holds this long, unless it has an end or another row ends it."""


class Concept(Settings):
    kind: Literal["vital", "lab", "medication"]
    state: Literal["treatment", "status"] | None = None
    """A state holds until it changes. A treatment is also zero whenever none is running."""
    is_input: bool = True
    """If not, it is one only for a task that names it."""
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
    formula: str | None = Field(None, max_length=10_000)
    """An SQL expression over the `parts`, for a source that does not report the concept."""
    parts: dict[str, Part] = {}
    at: tuple[str, ...] = ()
    """Unless it is a state, it gets a value at each row of these. By default, of all its parts."""
    first_hours: Hours | None = None
    """A state that sums up the start of the stay, and is known from then on."""
    codes: tuple[Codes, ...] = ()
    """Makes it a score of diagnoses."""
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

    @model_validator(mode="after")
    def _can_be_computed(self) -> Self:
        if bool(self.formula) != bool(self.parts):
            raise ValueError("`formula` and `parts` go together")
        if self.state and (self.at or self.aggregate == "sum"):
            raise ValueError("a state has no `at`, and is not summed")
        if (self.first_hours or self.codes) and not self.state:
            raise ValueError('`first_hours` and `codes` need state = "status"')
        for name, part in self.parts.items():
            if self.state and (part.take == "hours_since" or part.hours_after):
                raise ValueError(f"parts.{name}: a state takes no `hours_since` or `hours_after`")
        return self

    @property
    def needs(self) -> dict[str, bool]:
        """The concepts that it is computed from, and whether each is required."""
        required = {p.of or name for name, p in self.parts.items() if not p.is_optional}
        names = {*(p.of or name for name, p in self.parts.items()), *self.at} - set(OF_A_STAY)
        return {n: n in required for n in sorted(names)} | dict.fromkeys(self.derive_from, True)

    def items(self, source_kind: str) -> tuple[Item, ...]:
        """A table or MEDS has none: its own files name their concepts."""
        return self.__pydantic_extra__.get(source_kind, ())


def built_in() -> dict[str, dict[str, Any]]:
    """A kind of source may list its items in an `items.toml` of its own."""
    concepts: dict[str, dict[str, Any]] = {}
    for file in _FILES:
        concepts |= _read(Path(__file__).with_name(f"{file}.toml"))
    for concept in concepts.values():
        other = concepts.get(concept.pop("items_of", ""), {})
        concept |= {kind: other[kind] for kind in other.keys() & source_kinds()}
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
    """The dictionary with a study's entries laid over it, key by key. A whole one replaces ours."""
    if not isinstance(entries, dict):
        return entries
    concepts, in_other_units = built_in(), set()
    for name, entry in entries.items():
        ours = concepts.get(name, {})
        if not isinstance(entry, dict):
            concepts[name] = entry
            continue
        if not ours and "kind" not in entry and get_close_matches(name.lower(), concepts):
            require_known("concepts", [name], concepts)  # it was meant to change one of ours
        if ours and plain_unit(str(entry.get("unit", ours["unit"]))) != plain_unit(ours["unit"]):
            in_other_units.add(name)
            ours |= {"other_units": {}, "usual": None}
        if entry.keys() >= _WHOLE_DEFINITION:
            has_origin = entry.keys() & {"formula", *source_kinds()}
            kept = () if has_origin else ours.keys() - _OF_STATES_AND_FORMULAS
            ours = {key: ours[key] for key in kept}
        units = entry.get("other_units", {})
        units = ours.get("other_units", {}) | units if isinstance(units, dict) else units
        concepts[name] = ours | entry | {"other_units": units}
    for name, concept in concepts.items():  # our equations hold for our units only
        if isinstance(concept, dict) and "parts" not in entries.get(name, ()):
            parts = (part.get("of", key) for key, part in concept.get("parts", {}).items())
            if in_other_units & {*concept.get("derive_from", ()), *parts}:
                concept |= {"derive_from": (), "formula": None, "parts": {}, "at": ()}
    return concepts


def needs_of(concepts: dict[str, Concept]) -> Needs:
    return {name: c.needs for name, c in concepts.items() if c.formula or c.derive_from}


def recorded_by(concepts: dict[str, Concept], source_kind: str) -> set[str]:
    systems = set(layout_of(source_kind).code_systems)
    return {
        name
        for name, concept in concepts.items()
        if concept.items(source_kind) or any(systems & x.patterns.keys() for x in concept.codes)
    }


def available(concepts: dict[str, Concept], source_kind: str) -> list[str]:
    """The concepts that a kind of source records or can derive."""
    recorded = recorded_by(concepts, source_kind)
    return sorted({*recorded, *derivable(needs_of(concepts), recorded)})
