"""The study files that `init` and `demo` write."""

import json
from pathlib import Path

import jinja2

from icuflow.errors import UserError

_DEMO_HEADING = "# icuflow's demo. The data are synthetic, with a planted signal.\n"


def _study_text(mimic: Path | None, eicu: Path | None, is_demo: bool) -> str:
    given = {"mimic": ("mimic-iv", mimic), "eicu": ("eicu", eicu)}
    # A JSON string is a TOML string too, whatever quotes or backslashes the path has.
    sources = {
        name: (kind, json.dumps(str(path), ensure_ascii=False))
        for name, (kind, path) in given.items()
        if path
    }
    template = Path(__file__).with_name("study.toml.jinja").read_text(encoding="utf-8")
    return jinja2.Template(template, trim_blocks=True, keep_trailing_newline=True).render(
        sources=sources, names=list(sources), is_demo=is_demo
    )


def write_study(path: Path, mimic: Path | None, eicu: Path | None) -> None:
    if path.exists():
        raise UserError(f"{path} exists already, and is left as it is.")
    if not mimic and not eicu:
        mimic = Path("data/mimiciv/3.1")
    path.write_text(_study_text(mimic, eicu, is_demo=False), encoding="utf-8")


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
    study.write_text(_DEMO_HEADING + _study_text(mimic, eicu, is_demo=True), encoding="utf-8")
    return study
