"""Which code a step runs, and a digest of each file that ignores comments and layout."""

import ast
import re
from functools import cache
from pathlib import Path

from icuflow import sql
from icuflow.pipeline.store.files import digest_of
from icuflow.pipeline.store.step import Step

PACKAGE = sql.FOLDER.parent
# The store decides when steps run, never what they compute.
_NOT_PART_OF_RESULTS = ("icuflow.pipeline.store", "icuflow.errors")


def code_digests(step: Step) -> dict[str, str]:
    """By file: the step's module, all that it imports from icuflow, its SQL and its templates."""
    pending = [PACKAGE / file for file in step.other_code]
    pending += [sql.FOLDER / f"{name}.sql" for name in step.sql]
    pending += _module_files([step.function.partition(":")[0]])
    digests: dict[Path, str] = {}
    while pending:
        file = pending.pop()
        if file not in digests:
            digests[file], imported = _read(file)
            pending += imported
    return {file.relative_to(PACKAGE).as_posix(): digests[file] for file in sorted(digests)}


@cache
def _read(file: Path) -> tuple[str, list[Path]]:
    source = file.read_text(encoding="utf-8")
    if file.suffix != ".py":
        return digest_of(re.sub(r"(?m)^ *--.*\n", "", source))[:16], []
    tree = ast.parse(source)
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules += [f"{node.module}", *(f"{node.module}.{a.name}" for a in node.names)]
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    return digest_of(ast.unparse(tree))[:16], _module_files(modules)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _module_files(modules: list[str]) -> list[Path]:
    ours = [m for m in modules if m.startswith("icuflow.")]
    stems = [
        PACKAGE.joinpath(*module.split(".")[1:])
        for module in ours
        if not module.startswith(_NOT_PART_OF_RESULTS)
    ]
    candidates = [file for s in stems for file in (s.with_suffix(".py"), s / "__init__.py")]
    return [file for file in candidates if file.is_file()]
