"""What a step is, what its function is given, and what it hands back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Progress = Callable[[str, float], None]
"""Takes what is being done, and the share of it that is finished."""

Rows = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class RawTable:
    """A table of a source. Its files are looked up on use, since they may come and go."""

    name: str
    locate: Callable[[], list[Path]]


@dataclass(frozen=True, eq=False)
class Step:
    """One call of `function(build, **inputs, **settings)`, with inputs given as paths."""

    name: str
    layer: str
    description: str
    function: str
    """As "module:name", so that heavy libraries load only when the step runs."""
    output: str
    """A file or folder in the workspace. Files written beside it are published with it."""
    inputs: Mapping[str, Step | RawTable | Mapping[str, Step | RawTable]]
    settings: Mapping[str, Any] = field(default_factory=dict)
    sql: tuple[str, ...] = ()
    other_code: tuple[str, ...] = ()
    """Modules and templates that the function loads without an import statement."""
    checks: tuple[str, ...] = ()
    additive: tuple[str, ...] = ()
    """Settings and inputs whose change leaves the work in `Build.resume` valid."""
    uses_gpu: bool = False
    validate: Callable[[], object] | None = None
    """Raises UserError for bad settings. Called only if the step is due, as it may be slow."""

    @property
    def parents(self) -> list[Step | RawTable]:
        return self.given_as(self.inputs)

    def given_as(self, roles: Iterable[str]) -> list[Step | RawTable]:
        found: list[Step | RawTable] = []
        for given in map(self.inputs.__getitem__, roles):
            found += given.values() if isinstance(given, Mapping) else [given]
        return list(dict.fromkeys(found))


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
class Build:
    """Where a running step writes, and what it may use."""

    out: Path
    scratch: Path
    """Deleted when the step ends."""
    resume: Path
    """Kept for as long as the step's inputs, code and settings stay the same."""
    memory_gb: float
    threads: int | None
    progress: Progress
    study_folder: Path
    cluster: dict[str, Any] | None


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
