"""The models that a study can name, found without importing torch."""

import ast
import importlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from icuflow.models.contract import Model

_FOLDER = Path(__file__).parent / "classifiers"


def names() -> list[str]:
    return sorted(file.stem for file in _FOLDER.glob("[a-z]*.py"))


def file_of(name: str) -> Path:
    return _FOLDER / f"{name}.py"


@cache
def _declaration(name: str) -> tuple[str, str]:
    """The class in the model's file that sets `representation`, and what it sets it to."""
    for node in ast.parse(file_of(name).read_bytes()).body:
        if isinstance(node, ast.ClassDef):
            for line in node.body:
                if (
                    isinstance(line, ast.Assign)
                    and ast.unparse(line.targets[0]) == "representation"
                ):
                    return node.name, ast.literal_eval(line.value)
    raise LookupError(f"No class in {file_of(name)} sets `representation`.")


def representation_of(name: str) -> str:
    return _declaration(name)[1]


def model_class(name: str) -> "type[Model]":
    module = importlib.import_module(f"icuflow.models.classifiers.{name}")
    found: type[Model] = getattr(module, _declaration(name)[0])
    return found
