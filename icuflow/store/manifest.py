"""The record kept beside every output: what made it, from what, and what it holds."""

import json
import platform
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from icuflow.files import digest_of, read_json, write_json
from icuflow.store.code import code_digests
from icuflow.store.step import Check, Step, Summary

_LIBRARIES = ("duckdb", "lightgbm", "miceforest", "numpy", "polars", "scikit-learn", "torch")


@dataclass(frozen=True)
class Recipe:
    """All that decides an output's content."""

    code: dict[str, str]
    settings: dict[str, Any]
    inputs: dict[str, str]

    @classmethod
    def of(cls, step: Step, inputs: dict[str, str]) -> Recipe:
        return cls(code_digests(step), json.loads(json.dumps(step.call.settings)), inputs)

    def changes_since(self, old: Recipe) -> list[str]:
        changed = {
            "input": _differing(self.inputs, old.inputs),
            "setting": _differing(self.settings, old.settings),
            "code": _differing(self.code, old.code),
        }
        return [f"{kind} changed: {', '.join(keys)}" for kind, keys in changed.items() if keys]


def _differing(new: dict[str, Any], old: dict[str, Any]) -> list[str]:
    """The keys whose values differ, as dotted paths into nested tables."""
    keys = []
    for key in sorted(new.keys() | old.keys()):
        if isinstance(new.get(key), dict) and isinstance(old.get(key), dict):
            keys += [f"{key}.{inner}" for inner in _differing(new[key], old[key])]
        elif key not in new or key not in old or new[key] != old[key]:
            keys.append(key)
    return keys


@dataclass(frozen=True)
class Manifest:
    recipe: Recipe
    libraries: dict[str, str]
    built_at: str
    seconds: float
    files: dict[str, dict[str, Any]]
    """By path in the workspace: digest, bytes, modification time, and Parquet's rows and schema."""
    summary: Summary
    lineage: dict[str, dict[str, Any]]
    """`raw`: the SHA-256 of each raw table behind the output. `steps`: each step on the way."""

    @property
    def version(self) -> str:
        return digest_of({path: file["digest"] for path, file in self.files.items()})

    def write(self, output: Path) -> None:
        write_json(manifest_path(output), self)


def manifest_path(output: Path) -> Path:
    return Path(f"{output}.manifest.json") if output.suffix else output / "manifest.json"


def read_manifest(output: Path) -> Manifest:
    fields = read_json(manifest_path(output))
    summary = fields.pop("summary")
    summary["checks"] = [Check(**check) for check in summary["checks"]]
    return Manifest(recipe=Recipe(**fields.pop("recipe")), summary=Summary(**summary), **fields)


@cache
def library_versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in ("icuflow", *_LIBRARIES)}
    return {"python": platform.python_version(), **versions}
