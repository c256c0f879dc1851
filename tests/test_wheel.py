"""The built wheel, away from the checkout, in a folder with modules named like ours."""

import os
import re
import shutil
import subprocess
import sys

import polars as pl

from tests.studies import ROOT, table


def test_the_wheel_is_whole_and_its_demo_learns_the_planted_signal(tmp_path):
    source, site, home = (tmp_path / name for name in ("source", "site", "home"))
    shutil.copytree(ROOT / "icuflow", source / "icuflow", ignore=shutil.ignore_patterns("*.pyc"))
    ours = {path.relative_to(source) for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--quiet"]
    pip = [sys.executable, "-m", "pip", "install", *offline, "--target", site, source]
    subprocess.run(pip, check=True)
    assert not [path for path in ours if not (site / path).exists()]

    (home / "models").mkdir(parents=True)
    for name in ("models/__init__.py", "pipeline.py", "sql.py", "assets.py"):
        (home / name).write_text("raise SystemExit('the wrong module')")

    def installed(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output(command, cwd=home, env=environment, text=True)

    assert str(site) in installed(sys.executable, "-c", "import icuflow; print(icuflow.__file__)")
    output = installed(site / "bin/icuflow", "demo")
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
        assert (home / f"icuflow-demo/work/tasks/{task}/report.html").exists()
    assert "\n0 built" in installed(site / "bin/icuflow", "demo")
