"""The study files that `init` and `demo` write."""

import json
from pathlib import Path

import jinja2

from icuflow.errors import UserError

_KINDS = {"mimic": "mimic-iv", "eicu": "eicu", "challenge": "challenge-2012"}
_DEMO_HEADING = "# icuflow's demo. The data are synthetic, with a planted signal.\n"


def _study_text(folders: dict[str, Path], is_demo: bool) -> str:
    # A JSON string is a TOML string too, whatever quotes or backslashes the path has.
    sources = {
        name: (kind, json.dumps(str(folders[name]), ensure_ascii=False))
        for name, kind in _KINDS.items()
        if name in folders
    }
    template = Path(__file__).with_name("study.toml.jinja").read_text(encoding="utf-8")
    return jinja2.Template(template, trim_blocks=True, keep_trailing_newline=True).render(
        sources=sources, names=list(sources), is_demo=is_demo
    )


def write_study(path: Path, folders: dict[str, Path]) -> None:
    if path.exists():
        raise UserError(f"{path} exists already, and is left as it is.")
    folders = folders or {"mimic": Path("data/mimiciv/3.1")}
    path.write_text(_study_text(folders, is_demo=False), encoding="utf-8")


def write_demo(folder: Path) -> Path:
    """An earlier demo is kept with its edits, so that a second run shows what is rebuilt."""
    from icuflow.synthetic import write_eicu, write_mimic

    study = folder / "study.toml"
    if study.exists():
        if not study.read_text(encoding="utf-8", errors="replace").startswith(_DEMO_HEADING):
            raise UserError(f"{study} is not the demo's. Name another folder.")
        return study
    mimic, eicu = Path("synthetic-mimic-iv"), Path("synthetic-eicu")
    write_mimic(folder / mimic, people=1500)
    write_eicu(folder / eicu, people=500)
    text = _study_text({"mimic": mimic, "eicu": eicu}, is_demo=True)
    study.write_text(_DEMO_HEADING + text, encoding="utf-8")
    return study
