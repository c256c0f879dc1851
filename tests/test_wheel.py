"""The built wheel, away from the checkout, in a folder with modules named like ours."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial

import polars as pl
import pytest

from tests.studies import ROOT, table


@pytest.fixture
def installed(tmp_path):
    """Runs the wheel's `icuflow` in the folder `home`."""
    source, site, home = (tmp_path / name for name in ("source", "site", "home"))
    shutil.copytree(ROOT / "icuflow", source / "icuflow", ignore=shutil.ignore_patterns("*.pyc"))
    ours = {path.relative_to(source) for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--quiet"]
    install = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable]
    subprocess.run([*install, *offline, "--target", site, source], check=True)
    assert not [path for path in ours if not (site / path).exists()]

    (home / "models").mkdir(parents=True)
    for name in ("models/__init__.py", "pipeline.py", "sql.py", "assets.py"):
        (home / name).write_text("raise SystemExit('the wrong module')")

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output(command, cwd=home, env=environment, text=True)

    assert str(site) in run(sys.executable, "-c", "import icuflow; print(icuflow.__file__)")
    return partial(run, site / "bin/icuflow")


def test_the_wheel_is_whole_and_builds_a_cohort(installed, tmp_path, synthetic):
    installed("init", "--mimic", synthetic / "mimic")
    assert installed("run", "study.toml", "--until", "cohort").endswith("built, 0 up to date\n")
    assert table(tmp_path / "home/study.toml", "tasks/mortality/mimic/cohort").height > 100


@pytest.mark.slow
def test_its_demo_learns_the_planted_signal(installed, tmp_path):
    home, output = tmp_path / "home", installed("demo")
    assert "synthetic" in output and re.search(r"\n\d+ built, 0 up to date\n$", output)
    for task, metric, least in [
        ("mortality", "auroc", 0.7),
        ("failure", "auroc", 0.7),
        ("egfr", "skill", 0.05),
    ]:
        metrics = table(home / "icuflow-demo/study.toml", f"tasks/{task}/metrics")
        learned = metrics.filter(
            pl.col("model") != "last_value", pl.col("split") != "validation", metric=metric
        )
        assert learned.height >= 4 and learned["value"].min() > least
        assert learned["value"].max() < 0.99  # chance acts after the prediction, too
        assert (home / f"icuflow-demo/work/tasks/{task}/report.html").exists()
    assert "\n0 built" in installed("demo")
