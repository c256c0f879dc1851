"""The models that a study can name, found without importing torch."""

import ast
import importlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from icuflow.models.contract import Model

Family = Literal["classifiers", "forecasters"]


def names(family: Family) -> list[str]:
    return sorted(file.stem for file in (Path(__file__).parent / family).glob("[a-z]*.py"))


def file_of(family: Family, name: str) -> Path:
    return Path(__file__).parent / family / f"{name}.py"


@cache
def _declaration(family: Family, name: str) -> tuple[str, str]:
    """The class in the model's file that sets `representation`, and what it sets it to."""
    for node in ast.parse(file_of(family, name).read_bytes()).body:
        if isinstance(node, ast.ClassDef):
            for line in node.body:
                if (
                    isinstance(line, ast.Assign)
                    and ast.unparse(line.targets[0]) == "representation"
                ):
                    return node.name, ast.literal_eval(line.value)
    raise LookupError(f"No class in {file_of(family, name)} sets `representation`.")


def representation_of(family: Family, name: str) -> str:
    return _declaration(family, name)[1]


def model_class(family: Family, name: str) -> "type[Model]":
    module = importlib.import_module(f"icuflow.models.{family}.{name}")
    found: type[Model] = getattr(module, _declaration(family, name)[0])
    return found
