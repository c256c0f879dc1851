"""The Step type, the context that it is built in, and the summary that it returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Concatenate, TypedDict, cast

from icuflow.store.schema import Schema
from icuflow.store.wiring import Unimported

Progress = Callable[[str, float], None]
"""Takes what is being done, and the share of it that is finished."""

Rows = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class RawTable:
    """A table of a source. Its files are looked up on use, since they may come and go."""

    name: str
    locate: Callable[[], list[Path]]

    @property
    def files(self) -> list[Path]:
        """As an argument of `call`."""
        return cast(list[Path], self)


@dataclass(frozen=True)
class Call:
    function: str
    """As "module:name"."""
    inputs: dict[str, Step | RawTable | Mapping[str, Step | RawTable]]
    helpers: dict[str, str]
    """Arguments that are code, each as "module:name"."""
    settings: dict[str, Any]


def call[**P](
    function: Callable[Concatenate[Build, P], Summary], *_: P.args, **arguments: P.kwargs
) -> Call:
    """What a step runs. Give the function, and any argument that is code, as `unimported`.

    Any other argument is a step's `path`, a raw table's `files`, a dict of those, or JSON.
    """

    def is_input(given: Any) -> bool:
        members = given.values() if isinstance(given, dict) and given else [given]
        return all(isinstance(member, Step | RawTable) for member in members)

    given: dict[str, Any] = arguments
    inputs = {name: value for name, value in given.items() if is_input(value)}
    helpers = {name: x.reference for name, x in given.items() if isinstance(x, Unimported)}
    settings = {name: given[name] for name in given if name not in inputs | helpers}
    return Call(cast(Unimported, function).reference, inputs, helpers, settings)


def paths(steps: Mapping[str, Step]) -> dict[str, Path]:
    return {name: step.path for name, step in steps.items()}


@dataclass(frozen=True)
class Needs:
    """What a step takes of the machine while it runs."""

    cores: float
    """A share of the allowed cores. With 0, it takes one."""
    memory: float
    """A share of the allowed memory."""
    gpu: bool = False


LITTLE = Needs(cores=0, memory=0.25)
WHOLE_MACHINE = Needs(cores=1, memory=1)
TRAINING = Needs(cores=1, memory=1, gpu=True)


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    layer: str
    description: str
    output: str
    """A file or folder in the workspace. Files written beside it are published with it."""
    call: Call
    schemas: Mapping[str, Schema] = field(default_factory=dict)
    """Of the tables that it writes, by file name. One that does not match is not published."""
    sql: tuple[str, ...] = ()
    other_code: tuple[str, ...] = ()
    """Modules and templates that the function loads without an import statement."""
    checks: tuple[str, ...] = ()
    """Those that the function reports."""
    after: tuple[Step, ...] = ()
    """Steps that must have passed their checks, though this one reads nothing of theirs."""
    additive: tuple[str, ...] = ()
    """Settings and inputs whose change leaves the work in `Build.resume` valid."""
    needs: Needs = WHOLE_MACHINE
    validate: Callable[[], object] | None = None
    """Raises UserError for bad settings. Called only if the step is due, as it may be slow."""

    @property
    def path(self) -> Path:
        """As an argument of `call`."""
        return cast(Path, self)

    @property
    def main_schema(self) -> Schema | None:
        return self.schemas.get(Path(self.output).name)

    @property
    def all_checks(self) -> tuple[str, ...]:
        return (*self.checks, *["matches_schema", "key_is_unique"] * bool(self.schemas))

    @property
    def parents(self) -> list[Step | RawTable]:
        return [*self.given_as(self.call.inputs), *self.after]

    def given_as(self, roles: Iterable[str]) -> list[Step | RawTable]:
        found: list[Step | RawTable] = []
        for given in map(self.call.inputs.__getitem__, roles):
            found += given.values() if isinstance(given, Mapping) else [given]
        return list(dict.fromkeys(found))


class StepOptions(TypedDict, total=False):
    """The optional fields of a step, for functions that pass them on."""

    schemas: Mapping[str, Schema]
    sql: tuple[str, ...]
    other_code: tuple[str, ...]
    checks: tuple[str, ...]
    after: tuple[Step, ...]
    additive: tuple[str, ...]
    needs: Needs
    validate: Callable[[], object]


def with_ancestors(targets: Iterable[Step]) -> list[Step]:
    """The targets and every step that they need, parents first."""
    ordered: dict[Step, None] = {}

    def visit(step: Step) -> None:
        if step not in ordered:
            for parent in step.parents:
                if isinstance(parent, Step):
                    visit(parent)
            ordered[step] = None

    for target in targets:
        visit(target)
    return list(ordered)


def raw_tables(steps: Iterable[Step]) -> list[RawTable]:
    parents = (parent for step in steps for parent in step.parents)
    return list(dict.fromkeys(p for p in parents if isinstance(p, RawTable)))


@dataclass(frozen=True)
class Resources:
    """What steps may use. It is no part of their recipes."""

    memory_gb: float = 1
    threads: int | None = None
    code_folder: Path | None = None
    """Where a user's own modules may lie."""
    cluster: dict[str, Any] | None = None
    device: str = "cpu"


@dataclass(frozen=True, kw_only=True)
class Build(Resources):
    """Where a running step writes."""

    out: Path
    scratch: Path
    """The step's own, and deleted when it ends."""
    resume: Path
    """Kept for as long as the step's inputs, code and settings stay the same."""
    progress: Progress


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str
    is_hard: bool = False
    """A failed hard check keeps the output from being published."""
    remedy: str = ""
    """Why it may have failed, and what to do."""

    @property
    def message(self) -> str:
        return self.detail if self.passed or not self.remedy else f"{self.detail}. {self.remedy}"


@dataclass(frozen=True)
class Summary:
    """What the manifest and the UI say of an output: aggregates only, never rows or ids."""

    facts: dict[str, int | float | str] = field(default_factory=dict)
    tables: dict[str, Rows] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        return [check.message for check in self.checks if not check.passed]
