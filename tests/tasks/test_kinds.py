"""A kind of task is one folder, and tasks share what they can."""

import os
import re
import shutil

import polars as pl

import icuflow
from icuflow.tasks.kind import task_kinds
from tests.studies import FEW_CONCEPTS, ROOT, blocks, build, cli, small_study, table


def test_the_manuals_new_kind_runs_to_a_report_and_scores_new_patients(tmp_path, synthetic):
    package = shutil.copytree(ROOT / "icuflow", tmp_path / "icuflow")
    (folder := package / "tasks/long_stay").mkdir()
    for file, language in (("task.py", "python"), ("examples.sql", "sql")):
        (folder / file).write_text(*blocks("docs/architecture.md", language))
    study = small_study(tmp_path, synthetic, kind="long-stay", days=3.5)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}, "check": True}
    cli("run", study, **options)
    assert "A stay of over 3.5 days" in (tmp_path / "work/tasks/m/report.html").read_text()
    tested = table(study, "tasks/m/predictions").filter(split="test")
    tested = tested.join(table(study, "sources/main/stays"), on="stay_id")
    assert tested["label"].to_list() == (tested["length_of_stay_days"] > 3.5).to_list()

    new = ("--kind", "mimic-iv", "--path", "mimic", "--out", "new.parquet")
    cli("predict", "work/tasks/m/models/logistic", *new, **options)
    both = tested.join(pl.read_parquet(tmp_path / "new.parquet"), on="stay_id", suffix="_new")
    assert both.height == tested.height > 10
    assert (both["prediction"] - both["prediction_new"]).abs().max() < 1e-6


def test_only_its_own_folder_names_a_kind():
    for kind in task_kinds():
        folder = kind.replace("-", "_")
        naming = {
            path.parent.name
            for path in (ROOT / "icuflow").rglob("*.*")
            if path.suffix in (".py", ".jinja")
            and re.search(rf"kind\b.*\"{kind}\"|tasks[./]{folder}\b", path.read_text())
        }
        assert naming == {folder}


def test_only_the_generator_names_a_database():
    for kind in ("mimic-iv", "eicu", "challenge-2012", "challenge-2019"):
        files = [
            path for path in (ROOT / "icuflow").rglob("*.py") if f'"{kind}"' in path.read_text()
        ]
        assert {path.parent.name for path in files} <= {"synthetic"}


def test_another_split_seed_reads_no_events_again(tmp_path, synthetic):
    build(small_study(tmp_path, synthetic))
    built = {
        name.rpartition("/")[2] for name in build(small_study(tmp_path, synthetic, split_seed=7))
    }
    assert {"cohort", "scaling", "report"} <= built
    assert not built & {"events", "examples", "observations", "hourly", "leakage"}


def test_tasks_share_a_daily_table_if_they_ask_for_the_same(tmp_path, synthetic):
    usual = {"source": "main", "concepts": [*FEW_CONCEPTS, "egfr"]}
    tasks = {
        "a": {"kind": "kidney-forecast", **usual},
        "b": {"kind": "kidney-failure", **usual},
        "c": {"kind": "kidney-forecast", "daily_value": "last", **usual},
    }
    study = small_study(tmp_path, synthetic, top={"tasks": tasks})
    built = [name for name in build(study, only="daily") if name.startswith("sources/main/daily")]
    assert built == ["sources/main/daily", "sources/main/daily_2"]
    a, b, c = (table(study, f"tasks/{name}/main/daily") for name in tasks)
    assert a.equals(b) and not a.equals(c)


def test_the_loader_serves_the_kidney_tasks(tmp_path, synthetic):
    usual = {"source": "main", "concepts": ["creatinine", "egfr"]}
    tasks = {
        "days": {"kind": "kidney-forecast", "history_days": 30, **usual},
        "visits": {"kind": "kidney-failure", **usual},
    }
    build(study := small_study(tmp_path, synthetic, top={"tasks": tasks}), until="features")
    for task, steps in (("days", 30), ("visits", 8)):
        loaded, examples = (
            icuflow.load_hourly(study, task),
            table(study, f"tasks/{task}/main/examples"),
        )
        assert loaded.values.shape[:2] == (examples.height, steps) and loaded.stay_id is None
        assert loaded.subject_id == examples["subject_id"].to_list()
