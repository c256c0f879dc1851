"""Runs icuflow as users do: as a command, on a new workspace."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from icuflow.workflow.study import load_study

MORTALITY = '[tasks.mortality]\nkind = "icu-mortality"\nsource = "main"\n'


@contextmanager
def new_study(data: Path, kind: str = "mimic-iv", tasks: str = MORTALITY) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        source = f'[sources.main]\nkind = "{kind}"\npath = {json.dumps(str(data.absolute()))}\n'
        (study := Path(folder) / "study.toml").write_text(source + tasks)
        # In copies of a few patients, a value tells their outcomes apart without being a leak.
        loaded = load_study(study)
        for name, more in {"mortality": [], "failure": ["age", *loaded.conditions]}.items():
            if name in loaded.tasks:
                heading, trusted = f"[tasks.{name}]\n", [*loaded.inputs_of(name), *more]
                tasks = tasks.replace(heading, f"{heading}trusted_inputs = {trusted}\n")
        study.write_text(source + tasks)
        yield study


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "icuflow", *map(str, arguments)]


def run_until(layer: str, study: Path) -> str:
    return subprocess.check_output(command("run", study, "--until", layer), text=True)
