"""A change rebuilds what depends on it, and nothing else."""

import os
import random
import shutil
import time

import polars as pl
import pytest

import icuflow
from icuflow import files
from icuflow.store.manifest import read_manifest
from tests.studies import ROOT, build, cli, edit_raw, outputs, small_study, summary

TASK = {"external": True, "models": ["logistic", "lightgbm"]}
LABS = "mimic/hosp/labevents.csv.gz"


@pytest.fixture(scope="module")
def built(tmp_path_factory, synthetic):
    study = small_study(tmp_path_factory.mktemp("built"), synthetic, **TASK)
    build(study)
    return study


@pytest.fixture
def study(built, tmp_path):
    """A copy in another folder, which must count as up to date."""
    return shutil.copytree(built.parent, tmp_path / "copy") / "study.toml"


def restate(study, top=None, **task):
    return small_study(study.parent, None, top, **TASK | task)


def scale(column, factor=1.1):
    return lambda rows: rows.with_columns(pl.col(column).cast(float) * factor)


def due(study):
    statuses = icuflow.status(study).items()
    return {name: status.reasons for name, status in statuses if status.state == "will run"}


def test_touching_or_moving_files_rebuilds_nothing(study):
    for path in study.parent.rglob("*.*"):
        path.touch()
    assert due(study) == {} and build(study) == []


def test_untouched_raw_files_are_not_read_again(study, monkeypatch):
    time.sleep(2.1)  # newer files are not trusted to their timestamps
    icuflow.status(study)
    monkeypatch.setattr(files, "sha256", lambda path: pytest.fail(f"read {path}"))
    assert build(study) == []


def test_an_edit_that_keeps_size_and_time_is_seen(study):
    packed = study.parent / "mimic/hosp/patients.csv.gz"
    plain = packed.with_suffix("")
    pl.read_csv(packed).write_csv(plain)
    packed.unlink()
    time.sleep(2.1)
    build(study, until="sources")
    before = plain.stat()
    plain.write_text(plain.read_text().replace(",F,", ",M,", 1))
    os.utime(plain, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert due(study)["sources/main/staged/patients"] == ("input changed: raw/main/patients",)


def test_equal_content_stops_the_spread_and_lineage_names_the_new_file(study):
    edit_raw(study.parent / LABS, pl.DataFrame.reverse)
    assert icuflow.status(study)["tasks/m/report"].state == "may run"
    assert build(study) == ["sources/main/staged/labevents", "sources/main/row_counts"]
    for output in ("predictions.parquet", "models/lightgbm"):
        lineage = read_manifest(study.parent / "work/tasks/m" / output).lineage
        assert lineage["raw"]["raw/main/labevents"] == files.sha256(study.parent / LABS)
        fit = lineage["steps"]["tasks/m/models/lightgbm"]
        assert fit["settings"]["seeds"] == [1] and fit["libraries"]["lightgbm"] and fit["code"]


def test_a_new_external_file_is_scored_and_trains_nothing(study):
    edit_raw(study.parent / "eicu/lab.csv.gz", scale("labresult"))
    rebuilt = build(study)
    assert "tasks/m/other/scores/ensemble" in rebuilt
    assert [n for n in rebuilt if "/other/" not in n] == [
        *("tasks/m/predictions", "tasks/m/evaluation/bedside", "tasks/m/evaluation/analysis"),
        *("tasks/m/evaluation/description", "tasks/m/report"),
    ]


def test_a_new_seed_or_model_trains_only_that(study):
    restate(study, seeds=[1, 2], folds=False)
    assert due(study)["tasks/m/models/lightgbm"] == ("setting changed: folds, seeds",)
    build(study)
    facts = summary(study, "tasks/m/models/lightgbm").facts
    assert (facts["seeds trained"], facts["seeds reused"]) == (1, 1)
    assert summary(study, "tasks/m/models/logistic").facts["seeds trained"] == 0

    restate(study, seeds=[1, 2], folds=False, models=["logistic", "chirp", "lightgbm"])
    rest = [name for name in build(study) if not name.endswith(("chirp", "ensemble"))]
    assert rest == ["tasks/m/predictions", "tasks/m/evaluation/analysis", "tasks/m/report"]


def test_a_new_window_or_choice_of_concepts_reads_no_raw_file(study):
    restate(study, window_hours=24, concepts=["heart_rate", "sodium"])
    rebuilt = build(study)
    assert "tasks/m/models/logistic" in rebuilt
    assert not [name for name in rebuilt if "/staged/" in name]


def test_a_concepts_range_reaches_only_as_far_as_it_matters(study):
    restate(study, {"concepts": {"lactate": {"valid": {"above": 0, "max": 34}}}})
    assert due(study)["sources/main/events"] == ("setting changed: concepts.lactate.valid.max",)
    assert not [
        name for name in build(study) if name.endswith(("observations", "staged/lab", "summary"))
    ]
    assert summary(study, "tasks/m/models/lightgbm").facts["seeds trained"] == 0  # only repacked


def test_a_deleted_or_altered_output_is_made_again(study):
    (study.parent / "work/tasks/m/main/graphs.pt").write_bytes(b"half")
    (study.parent / "work/tasks/m/metrics.parquet").unlink()
    assert due(study) == {
        "tasks/m/main/graphs": ("output altered: graphs.pt",),
        "tasks/m/predictions": ("output missing: metrics.parquet",),
    }
    assert build(study) == ["tasks/m/main/graphs", "tasks/m/predictions"]


@pytest.mark.parametrize(
    ("file", "addition", "expected"),
    [
        ("sql/eicu/lab.sql", "WHERE true\n", ["sources/other/events"]),
        ("sql/eicu/lab.sql", "-- a comment\n", []),
        ("pipeline/features/imputation.py", "# a comment\n", []),
        (
            "pipeline/features/imputation.py",
            "_ROUNDS = 3\n",
            ["preprocessing/imputer", "main/hourly_tensors", "other/hourly_tensors"],
        ),
        (
            "models/classifiers/logistic.py",
            "_PERCENTILES = [50]\n",
            ["models/logistic", "main/scores/logistic", "other/scores/logistic"],
        ),
    ],
)
def test_sql_and_code_are_inputs_but_comments_are_not(study, tmp_path, file, addition, expected):
    package = shutil.copytree(ROOT / "icuflow", tmp_path / "edited" / "icuflow")
    with (package / file).open("a") as source:
        source.write(addition)
    lines = cli("status", study, cwd=package.parent, check=True).stdout.splitlines()
    found = [
        line.removeprefix("will run ").strip() for line in lines if line.startswith("will run")
    ]
    assert sorted(line.removeprefix("tasks/m/") for line in found) == sorted(
        f"{name}: code changed: {file}" for name in expected
    )


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_after_any_edits_an_incremental_run_equals_a_fresh_one(study, tmp_path, seed):
    chance, task, top, folder = random.Random(seed), {}, {}, study.parent

    def some_output():
        return chance.choice(sorted(folder.glob("work/[st]*/**/*.*")))

    edits = [
        lambda: edit_raw(folder / LABS, scale("valuenum", chance.uniform(0.8, 1.2))),
        lambda: edit_raw(folder / "eicu/lab.csv.gz", scale("labresult")),
        lambda: edit_raw(folder / "mimic/icu/icustays.csv.gz", lambda rows: rows[3:]),
        lambda: edit_raw(folder / "mimic/icu/chartevents.csv.gz", pl.DataFrame.reverse),
        lambda: task.update(seeds=chance.sample([1, 2, 3], chance.randint(1, 2))),
        lambda: task.update(models=chance.sample(["logistic", "lightgbm", "chirp"], 2)),
        lambda: task.update(window_hours=chance.choice([24, 48])),
        lambda: task.update(min_age=chance.choice([18, 50])),
        lambda: task.update(split_seed=chance.randint(1, 3)),
        lambda: task.update(concepts=["heart_rate", *chance.sample(["bun", "urine", "ph"], 2)]),
        lambda: task.update(
            settings={"lightgbm": {"num_leaves": chance.randint(2, 5)}, "chirp": {"epochs": 2}}
        ),
        lambda: top.update(concepts={"heart_rate": {"aggregate": chance.choice(["min", "max"])}}),
        lambda: top.update(concepts={"heart_rate": {"valid": {"min": 60, "max": 120}}}),
        lambda: some_output().unlink(),
    ]
    for _ in range(4):
        for edit in chance.sample(edits, 3):
            edit()
        build(restate(study, top, **task), until=chance.choice(["cohort", "features", None, None]))
    build(study)
    fresh = shutil.copytree(folder, tmp_path / "fresh", ignore=shutil.ignore_patterns("work"))
    build(fresh / "study.toml")
    assert outputs(study) == outputs(fresh / "study.toml")
