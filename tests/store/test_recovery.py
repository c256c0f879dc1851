"""Kills, interrupts, a full disk and rival runs lose nothing."""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

import icuflow
from icuflow.files import sha256
from icuflow.workflow.plan import Plan
from tests.studies import build, edit_raw, outputs, small_study, summary

TASK = {"models": ["coi"], "seeds": [1, 2], "concepts": ["creatinine", "lactate"]}
KILLS = 8

# Children start from a process that has paid for the imports, so kills land in real work.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        "icuflow.assets.execution",
        "icuflow.training.fitting",
        "icuflow.cli.terminal",
        "miceforest",
        "icuflow.pipeline.report.page",
        "icuflow.pipeline.evaluation.analysis",
        "polars",
        "torch._dynamo",
        __name__,
    ]
)


def _run(study, log, largest_file):
    from icuflow.cli import main

    sys.stdout = sys.stderr = Path(log).open("w", buffering=1)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    main(["run", str(study)])


def start(study, log="log", largest_file=None):
    process = processes.Process(target=_run, args=(study, study.parent / log, largest_file))
    process.start()
    return process


def finish(process):
    process.join(180)
    process.kill()
    return process.exitcode


def wait_for(folder, pattern):
    deadline = time.monotonic() + 120
    while not any(folder.glob(pattern)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, synthetic):
    study = small_study(tmp_path_factory.mktemp("undisturbed"), synthetic, **TASK)
    build(study)
    return outputs(study)


@pytest.mark.slow
def test_kills_all_through_a_run_end_in_the_same_outputs(tmp_path, synthetic, undisturbed):
    study, chance, finished = small_study(tmp_path, synthetic, **TASK), random.Random(0), {}
    steps = Plan.load(study).steps
    for kill in range(KILLS):
        # A random moment in each stretch of the steps, so that no part of the run is missed.
        process = start(study)
        awaited = (kill + 1) * (len(steps) - 1) // KILLS
        while process.is_alive() and len(manifests(tmp_path)) < max(awaited, len(finished) + 1):
            time.sleep(0.01)
        time.sleep(0.1 * chance.random())
        process.kill()
        process.join()
        assert manifests(tmp_path).items() >= finished.items()  # nothing finished is done again
        finished = manifests(tmp_path)
    assert finish(start(study)) == 0, (tmp_path / "log").read_text()
    assert outputs(study) == undisturbed
    assert f", {len(finished)} up to date" in (tmp_path / "log").read_text()


def manifests(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("work/[st]*/**/*manifest.json")}


@pytest.mark.parametrize(
    ("stop", "exit_code"),
    [(signal.SIGKILL, -9), pytest.param(signal.SIGINT, 130, marks=pytest.mark.slow)],
)
def test_a_stop_in_training_keeps_finished_seeds(tmp_path, synthetic, stop, exit_code):
    from dagster import DagsterInstance

    slow = {"coi": {"epochs": 25, "patience": 25, "layers": 1}}
    study = small_study(tmp_path, synthetic, **TASK, settings=slow)
    build(study, until="features")
    process = start(study)
    wait_for(tmp_path, "work/.icuflow/resume/tasks/m/models/coi/*/*-seed-2.checkpoint")
    os.kill(process.pid, stop)
    assert finish(process) == exit_code
    assert "Traceback" not in (tmp_path / "log").read_text()
    assert not (tmp_path / "work/tasks/m/models/coi").exists()

    assert finish(start(study)) == 0  # would wait for ever if the GPU slot were still taken
    facts = summary(study, "tasks/m/models/coi").facts
    assert (facts["seeds reused"], facts["seeds trained"]) == (1, 1)
    with DagsterInstance.from_config(str(tmp_path / "work/.icuflow/dagster")) as instance:
        assert [run.is_finished for run in instance.get_runs()] == [True, True]


@pytest.mark.slow
def test_a_write_that_fails_leaves_the_last_good_outputs(tmp_path, synthetic):
    """A limit on the size of files stands in for a full disk: writes past it fail."""
    study = small_study(tmp_path, synthetic, concepts=["heart_rate", "creatinine"])
    build(study)
    staged = tmp_path / "work/sources/main/staged/chartevents.parquet"
    before = outputs(study)
    chart = tmp_path / "mimic/icu/chartevents.csv.gz"
    edit_raw(chart, lambda rows: rows.sample(n=rows.height * 4, with_replacement=True, seed=0))
    assert finish(start(study, largest_file=2 * staged.stat().st_size)) == 1
    assert "The disk is full" in (tmp_path / "log").read_text()
    assert outputs(study) == before
    assert finish(start(study)) == 0 and outputs(study) != before


def _run_until_the_disk_is_full(study, outputs):
    """Once so many outputs exist, no file can be written to, Dagster's history included."""

    def fill():
        while len(manifests(study.parent)) < outputs:
            time.sleep(0.005)
        time.sleep(0.1 * random.Random(outputs).random())
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    threading.Thread(target=fill, daemon=True).start()
    _run(study, os.devnull, None)


@pytest.mark.slow
def test_a_full_disk_all_through_a_run_ends_in_the_same_outputs(tmp_path, synthetic, undisturbed):
    study, finished = small_study(tmp_path, synthetic, **TASK), {}
    steps = len(Plan.load(study).steps)
    for stop in range(KILLS):
        awaited = min(max(stop * (steps - 1) // KILLS, len(finished)), steps - 1)
        process = processes.Process(target=_run_until_the_disk_is_full, args=(study, awaited))
        process.start()
        assert finish(process) in (0, 1, 120)  # and never a hang
        assert manifests(tmp_path).items() >= finished.items()
        finished = manifests(tmp_path)
    assert finish(start(study)) == 0, (tmp_path / "log").read_text()
    assert outputs(study) == undisturbed


@pytest.mark.slow
def test_two_runs_at_once_share_the_work(tmp_path, synthetic, undisturbed):
    study = small_study(tmp_path, synthetic, **TASK)
    raw = {path: sha256(path) for path in (tmp_path / "mimic").rglob("*.*")}
    assert [finish(process) for process in [start(study, "a"), start(study, "b")]] == [0, 0]
    counts = [int((tmp_path / log).read_text().splitlines()[-1].split()[0]) for log in "ab"]
    assert sorted(counts) == [0, len(icuflow.status(study))]
    assert outputs(study) == undisturbed
    assert raw == {path: sha256(path) for path in (tmp_path / "mimic").rglob("*.*")}


def test_a_file_that_changes_while_it_is_read_is_not_published(tmp_path, synthetic, monkeypatch):
    from icuflow.pipeline.sources import staging

    def stage_during_a_copy(build, raw, **settings):
        shutil.copy(synthetic / raw[0].relative_to(tmp_path), raw[0])
        return stage(build, raw, **settings)

    stage = staging.stage_table
    monkeypatch.setattr(staging, "stage_table", stage_during_a_copy)
    with pytest.raises(icuflow.UserError, match="changed while being read"):
        build(small_study(tmp_path, synthetic))
    assert not (tmp_path / "work/sources").exists()


def test_a_failed_model_spares_the_others_and_its_message_stays_private(
    tmp_path, synthetic, monkeypatch
):
    from click.testing import CliRunner

    from icuflow.cli import main
    from icuflow.models.classifiers.lightgbm import LightGBM

    def fail(*_):
        raise RuntimeError("bad row of patient " + "8675" + "309")

    monkeypatch.setattr(LightGBM, "fit", fail)
    study = small_study(tmp_path, synthetic, models=["lightgbm", "logistic"])
    build(study, until="features")
    result = CliRunner().invoke(main, ["run", str(study)])
    assert result.exit_code == 1 and "models/lightgbm: RuntimeError" in result.output
    assert icuflow.status(study)["tasks/m/main/scores/logistic"].is_current
    assert "main test   logistic" in result.output
    telling = [
        p
        for p in tmp_path.glob("work/.icuflow/**/*.*")
        if p.is_file() and b"8675309" in p.read_bytes()
    ]
    assert telling == [tmp_path / "work/.icuflow/logs/tasks/m/models/lightgbm.txt"]
