"""The groups of settings that plans hand to steps. Importing them loads no library."""

from typing import Any, NotRequired, TypedDict


class Screening(TypedDict):
    """How a source's candidates become examples."""

    source: str
    unit: str
    """What the candidates are, in the plural."""
    ids: list[str]
    """The columns that name one."""
    rules: dict[str, str]
    """In order: whom each removes. A candidate fails the rule `x` if its `fails_x` is true.
    A last rule `censored` needs the time that each was `followed`, and gives the others weights."""
    may_be_empty: bool


class Split(TypedDict):
    seed: int
    validation: float
    test: float
    test_groups: list[str]
    takes_own: bool
    """Whether groups named like the splits of MEDS are those splits."""


class Choice(TypedDict):
    """Which concepts are inputs."""

    concepts: list[str] | None
    """With none, all that the events hold."""
    excluded: list[str]
    named: dict[str, list[str]]
    """By setting, the names that are not `defined`, and so must be in the events."""
    defined: list[str]


class Grid(TypedDict):
    """How an example's window is cut into steps."""

    stem: str
    """Of its files, such as "hourly"."""
    key: str
    """What those files call the example's id."""
    unit: str
    length: int
    """Of the window, in units."""
    width: float
    """Of a step, in units."""
    steps: int


class Gate(TypedDict):
    """What `features/observations.sql` lets through."""

    look_back_hours: float
    summed: list[str]
    states: list[str]
    spreads_volumes: bool
    width: float
    steps: int


class Wording(TypedDict):
    """What a report says of its task."""

    question: str
    cohort: str
    """Follows "We studied 100 people in MIMIC-IV"."""
    inputs: str
    """With `{variables}` for their number."""
    warning: str | None
    remarks: NotRequired[list[str]]
    """Further sentences for the methods."""


class Query(TypedDict):
    name: str
    parameters: dict[str, Any]
    tables: dict[str, str]
    """SQL in the place of some tables that it reads."""


class EventTable(TypedDict):
    """How a raw table becomes events. Its layout explains the keys."""

    query: str
    dictionary: str | None
    described_by: list[str]
    also_reads: list[str]
    shows_recording: str | None


class Alarms(TypedDict):
    every_hours: float
    silence_hours: float


class Windows(TypedDict):
    """Of an hourly task."""

    hours: int
    categories: list[str]
