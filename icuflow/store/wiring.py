"""Lets a plan call functions without importing them, in a way that mypy can check.

    with unimported():
        from icuflow.pipeline.features.graphs import build_graphs

    call(build_graphs, observations=observations.path, length=48)

Planning must be quick, and the functions that steps run import torch, Polars or DuckDB.
"""

import builtins
import pkgutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

_REPLACING_IMPORT = threading.RLock()


@dataclass(frozen=True)
class Unimported:
    """Stands for a function or object, and imports it when it is first used."""

    reference: str
    """As "module:name"."""

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return pkgutil.resolve_name(self.reference)(*arguments, **named)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # asked by dataclasses and pydantic, which must not import it
            raise AttributeError(name)
        return getattr(pkgutil.resolve_name(self.reference), name)


@contextmanager
def unimported() -> Iterator[None]:
    """The block's `from ... import` statements give stand-ins, as `lazy` does in Python 3.15."""
    importer = sys._getframe(2).f_globals

    def stand_ins(module: str, scope: Any = None, *rest: Any, **named: Any) -> Any:
        if scope is not importer:  # another thread's
            return real(module, scope, *rest, **named)
        return SimpleNamespace(**{name: Unimported(f"{module}:{name}") for name in rest[1]})

    with _REPLACING_IMPORT:
        real, builtins.__import__ = builtins.__import__, stand_ins  # type: ignore[assignment]
        try:
            yield
        finally:
            builtins.__import__ = real
