"""A user's own model: which of their files it is made of, so that an edit trains it again."""

import importlib
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from icuflow.store.code import imports_of, module_files


def own_files(name: str, folder: Path) -> tuple[str, ...]:
    """The module of "module:Class", and all that it imports from its package or the folder."""
    module = name.partition(":")[0]
    package = module.partition(".")[0]
    importlib.invalidate_caches()
    installed = PathFinder.find_spec(package)
    home = folder
    if installed and installed.origin:
        home = Path(installed.origin).parents[bool(installed.submodule_search_locations)]
    found: dict[Path, str] = {}
    pending = [module]
    while pending:
        current = pending.pop()
        root = home if current.partition(".")[0] == package else folder
        for file in set(module_files(root, [current])) - set(found):
            found[file] = current
            pending += [current.rpartition(".")[0] or current, *imports_of(file, current)]
    _forget(list(found.values()))
    return tuple(str(file) for file in sorted(found))


def _forget(modules: list[str]) -> None:
    """In a notebook, Python would go on using the code as it was at its first import."""
    for module in modules:
        sys.modules.pop(module, None)
    if workers := sys.modules.get("icuflow.models.workers"):
        workers.stop_workers()
