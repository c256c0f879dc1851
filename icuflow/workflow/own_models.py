"""A user's own model: which of their files it is made of, so that an edit trains it again."""

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from icuflow.store.code import imports_of


def own_files(name: str, folder: Path) -> tuple[str, ...]:
    """The module of "module:Class", and all that it imports that is no installed library."""
    first = name.partition(":")[0]
    importlib.invalidate_caches()
    found: dict[str, Path] = {}
    seen, pending = set(), [first]
    while pending:
        if (module := pending.pop()) in seen:
            continue
        seen.add(module)
        package = module.partition(".")[0]
        spec = _package(package, folder)
        if not spec or (package != first.partition(".")[0] and _is_library(spec)):
            continue
        pending.append(module.rpartition(".")[0] or module)
        if file := _file_of(module, spec):
            found[module] = file
            pending += imports_of(file, module)
    _forget(list(found))
    return tuple(str(file) for file in sorted(set(found.values())))


def _package(name: str, folder: Path) -> ModuleSpec | None:
    """`pip install -e` may add a finder of its own. None of these imports anything."""
    if name in sys.stdlib_module_names or name in ("", "icuflow"):
        return None
    specs = (finder.find_spec(name, None) for finder in sys.meta_path)
    return next(filter(None, specs), None) or PathFinder.find_spec(name, [str(folder)])


def _is_library(spec: ModuleSpec) -> bool:
    """An installer leaves its records beside the files that it copies."""
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(any(Path(place).parent.glob("*.dist-info")) for place in places)


def _file_of(module: str, package: ModuleSpec) -> Path | None:
    stems = [
        Path(place, *module.split(".")[1:]) for place in package.submodule_search_locations or ()
    ]
    files = [file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py"))]
    if module == package.name:
        files = [Path(package.origin or "")]
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


def _forget(modules: list[str]) -> None:
    """In a notebook, Python would go on using the code as it was at its first import."""
    for module in modules:
        sys.modules.pop(module, None)
    if workers := sys.modules.get("icuflow.models.workers"):
        workers.stop_workers()
