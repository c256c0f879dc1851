"""The study files that `init` and `demo` write. A task's part is its `starter.toml.jinja`."""

import json
import tempfile
from pathlib import Path

import jinja2

from icuflow.errors import UserError
from icuflow.files import replacing
from icuflow.pipeline.layouts import layout_of, source_kinds
from icuflow.store.code import PACKAGE

_DEMO_HEADING = "# icuflow's demo. The data are synthetic, with a planted signal.\n"
_STARTERS = {kind: starter for kind in source_kinds() if (starter := layout_of(kind).starter)}


def _study_text(folders: dict[str, Path], is_demo: bool) -> str:
    """`folders` are by kind of source. The one that suits the most tasks is trained on."""

    def breadth(kind: str) -> tuple[bool, float]:
        return layout_of(kind).has_follow_up, layout_of(kind).default_min_age

    kinds = sorted(folders, key=breadth, reverse=True)
    # A JSON string is a TOML string too, whatever quotes or backslashes the path has.
    sources = {
        _STARTERS[k].name: (k, json.dumps(str(folders[k]), ensure_ascii=False)) for k in kinds
    }
    tasks = sorted(file.relative_to(PACKAGE).as_posix() for file in PACKAGE.glob("tasks/*/*.jinja"))
    loader = jinja2.FileSystemLoader(PACKAGE)
    templates = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    return templates.get_template("cli/study.toml.jinja").render(
        sources=sources,
        kinds=source_kinds(),
        names=list(sources),
        layout=layout_of(kinds[0]),
        tasks=tasks,
        is_demo=is_demo,
        off="" if is_demo else "# ",
    )


def write_study(path: Path, folders: dict[str, Path]) -> None:
    """`folders` are by the name of their option."""
    if path.exists():
        raise UserError(f"{path} exists already, and is left as it is.")
    given = {kind: folders[x.name] for kind, x in _STARTERS.items() if x.name in folders}
    usual = {kind: Path(x.usual_path) for kind, x in _STARTERS.items() if x.usual_path}
    path.write_text(_study_text(given or usual, is_demo=False), encoding="utf-8")


def write_demo(folder: Path) -> Path:
    """An earlier demo is kept with its edits, so that a second run shows what is rebuilt."""
    from icuflow.synthetic import DEMO

    study, folders = folder / "study.toml", {kind: Path(f"synthetic-{kind}") for kind in DEMO}
    if not study.exists():
        if taken := [folder / name for name in folders.values() if (folder / name).exists()]:
            raise UserError(f"{taken[0]} exists already. Name another folder.")
        with replacing(study) as partial:
            partial.write_text(_DEMO_HEADING + _study_text(folders, True), encoding="utf-8")
    if not study.read_text(encoding="utf-8", errors="replace").startswith(_DEMO_HEADING):
        raise UserError(f"{study} is not the demo's. Name another folder.")
    for kind, write in DEMO.items():
        if not (data := folder / folders[kind]).exists():
            with tempfile.TemporaryDirectory(prefix=".icuflow-", dir=folder) as scratch:
                write(draft := Path(scratch) / "data")
                draft.rename(data)
    return study
