"""The models that a study can name. Ours are found without importing torch."""

import ast
import pkgutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from icuflow.errors import UserError

if TYPE_CHECKING:
    from icuflow.models.contract import Model

Family = Literal["classifiers", "forecasters"]
_REPRESENTATIONS = {"classifiers": ("summary", "hourly", "graphs"), "forecasters": ("daily",)}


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
        return self.load().representation if self.is_own else _declaration(self.file)[1]

    def load(self) -> "type[Model]":
        from icuflow.models.contract import Model

        path = self.name
        if not self.is_own:
            if self.name not in names(self.family):
                raise UserError(f"The model {self.name!r} needs a later icuflow.")
            path = f"icuflow.models.{self.family}.{self.name}:{_declaration(self.file)[0]}"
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
def _declaration(file: Path) -> tuple[str, str]:
    """The class in the file that sets `representation`, and what it sets it to."""
    for node in ast.parse(file.read_bytes()).body:
        for line in node.body if isinstance(node, ast.ClassDef) else ():
            if isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "representation":
                assert isinstance(node, ast.ClassDef)
                return node.name, ast.literal_eval(line.value)
    raise LookupError(f"No class in {file} sets `representation`.")
