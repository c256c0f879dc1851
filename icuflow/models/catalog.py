"""The models that a study can name. Ours are found without importing torch."""

import ast
import pkgutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from icuflow.errors import UserError

if TYPE_CHECKING:
    from icuflow.models.contract import Model

Family = Literal["classifiers", "forecasters"]
_REPRESENTATIONS = {
    "classifiers": ("summary", "hourly", "graphs", "history"),
    "forecasters": ("daily",),
}
_DECLARED = ("representation", "title", "is_explained", "EXPERIMENTS", "USUAL")


@cache
def names(family: Family) -> list[str]:
    return sorted(file.stem for file in (Path(__file__).parent / family).glob("[a-z]*.py"))


@dataclass(frozen=True)
class Entry:
    family: Family
    name: str
    """One of `names(family)`, or a user's own class as "module:Class"."""
    folder: Path | None = None
    """Where to look for the user's module if Python does not find it."""

    @property
    def is_own(self) -> bool:
        return ":" in self.name

    @property
    def file(self) -> Path:
        """Of a model of ours."""
        return Path(__file__).parent / self.family / f"{self.name}.py"

    @property
    def representation(self) -> str:
        return (
            self.load().representation
            if self.is_own
            else _declarations(self.file)["representation"]
        )

    @property
    def title(self) -> str:
        return self._declared.get("title", self.name)

    @property
    def is_explained(self) -> bool:
        return self._declared.get("is_explained", False)

    def variants(self, experiment: str, settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """By name, the settings that the paper's experiment changes."""
        preset = str(settings.get("preset", ""))
        usual = self._declared.get("USUAL", {})
        present = [{name: settings.get(name, by.get(preset))} for name, by in usual.items()]
        variants = self._declared.get("EXPERIMENTS", {}).get(experiment, {})
        return {name: changes for name, changes in variants.items() if changes not in present}

    @property
    def _declared(self) -> dict[str, Any]:
        return _declarations(self.file) if self.name in names(self.family) else {}

    def load(self) -> "type[Model]":
        from icuflow.models.contract import Model

        path = self.name
        if not self.is_own:
            if self.name not in names(self.family):
                raise UserError(f"The model {self.name!r} needs a later icuflow.")
            path = f"icuflow.models.{self.family}.{self.name}:{self._declared['class']}"
        elif self.folder and str(self.folder) not in sys.path:
            sys.path.append(str(self.folder))
        try:
            found = pkgutil.resolve_name(path)
        except Exception as error:  # a user's module may raise anything
            where = f"in {self.folder} or " if self.folder else ""
            raise UserError(
                f"Cannot import the model {self.name}: {type(error).__name__}: {error}. "
                f"Its module must be {where}on PYTHONPATH."
            ) from None
        allowed = _REPRESENTATIONS[self.family]
        is_model = isinstance(found, type) and issubclass(found, Model)
        if not is_model or getattr(found, "representation", None) not in allowed:
            raise UserError(
                f"{self.name} must subclass icuflow.Model, "
                f"and set `representation` to one of {', '.join(allowed)}."
            )
        return found


@cache
def _declarations(file: Path) -> dict[str, Any]:
    """The literal values that the file and its model's class assign, and that `class`."""

    def literals(body: list[ast.stmt]) -> dict[str, Any]:
        assigned = {ast.unparse(x.targets[0]): x.value for x in body if isinstance(x, ast.Assign)}
        return {name: ast.literal_eval(assigned[name]) for name in _DECLARED if name in assigned}

    module = ast.parse(file.read_bytes()).body
    for node in module:
        if isinstance(node, ast.ClassDef) and "representation" in (found := literals(node.body)):
            return {"class": node.name, **literals(module), **found}
    raise LookupError(f"No class in {file} sets `representation`.")
