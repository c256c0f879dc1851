"""Which code a step runs, and a digest of each file that ignores comments and layout."""

import ast
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

from icuflow import sql
from icuflow.files import digest_of, read_json, write_json
from icuflow.store.step import Step

PACKAGE = sql.FOLDER.parent
# The store decides when steps run, never what they compute.
_NOT_PART_OF_RESULTS = ("icuflow.store", "icuflow.errors", "icuflow.files")
_PARSER = hashlib.sha256(Path(__file__).read_bytes()).digest()
_parsed: dict[str, tuple[str, list[str]]] = {}
_remembered: dict[str, tuple[str, list[str]]] = {}


@contextmanager
def remembering_digests(file: Path) -> Iterator[None]:
    """Parsing all the code would be half of a `status`, so the results are kept by content."""
    known = {}
    with suppress(OSError, ValueError):
        _remembered.update(known := read_json(file))
    yield
    if _parsed.keys() - known.keys() and file.parent.is_dir():
        with suppress(OSError):
            write_json(file, known | _parsed)


def code_digests(step: Step) -> dict[str, str]:
    """By file: the step's module, all that it imports from icuflow, its SQL and its templates."""
    pending = [PACKAGE / file for file in step.other_code]
    pending += map(sql.path, step.sql)
    references = [step.call.function, *step.call.helpers.values()]
    pending += module_files(PACKAGE.parent, [name.partition(":")[0] for name in references])
    digests: dict[Path, str] = {}
    while pending:
        file = pending.pop()
        if file not in digests:
            # Ours cannot change under a running process. A user's is imported afresh for each plan.
            digests[file], imported = (_read_once if PACKAGE in file.parents else _read)(file)
            pending += imported
    named: dict[str, str] = {}
    for file in sorted(digests):
        name = file.relative_to(PACKAGE).as_posix() if PACKAGE in file.parents else file.name
        named[name] = named.get(name, "") + digests[file]
    return named


def imports_of(file: Path, module: str) -> list[str]:
    """All that the file's import statements may name."""
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    try:
        return _imports(ast.parse(file.read_bytes()), package)
    except SyntaxError, ImportError:  # importing it will say so
        return []


def module_files(root: Path, modules: list[str]) -> list[Path]:
    stems = [root.joinpath(*module.split(".")) for module in modules if module]
    candidates = [file for s in stems for file in (s.with_suffix(".py"), s / "__init__.py")]
    return [file for file in candidates if file.is_file()]


def _read(file: Path) -> tuple[str, list[Path]]:
    if file.suffix != ".py":
        return digest_of(re.sub(r"(?m)^ *--.*\n", "", file.read_text(encoding="utf-8")))[:16], []
    source = file.read_bytes()
    key = hashlib.sha256(_PARSER + source).hexdigest()
    if key not in _parsed:
        _parsed[key] = _remembered.get(key) or _parse(source)
    digest, modules = _parsed[key]
    return digest, module_files(PACKAGE.parent, modules)


def _parse(source: bytes) -> tuple[str, list[str]]:
    """The digest, and the modules of ours that it imports."""
    tree = ast.parse(source)
    for node in _statements(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [statement for statement in node.body if not _is_docstring(statement)]
    ours = [
        module
        for module in _imports(tree, package=None)
        if module.startswith("icuflow.") and not module.startswith(_NOT_PART_OF_RESULTS)
    ]
    return digest_of(ast.unparse(tree))[:16], ours


_read_once = cache(_read)


def _imports(tree: ast.AST, package: str | None) -> list[str]:
    """Relative imports count only if the package is known."""
    modules = []
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            modules += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    return modules


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """`ast.walk` would visit every expression too, which takes four times as long."""
    yield node
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, block, ()):
            yield from _statements(child)


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
