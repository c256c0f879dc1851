"""A bundle alone scores raw files, as the pipeline did."""

import re
import shutil

import polars as pl
import pytest
from click.testing import CliRunner

import icuflow
from icuflow.cli import main
from tests.handmade import HEART_RATE, Mimic
from tests.studies import assert_same_scores, build, cli, edit_raw, small_study, table

MODELS = ["logistic", "coi", "chirp"]
RANGE = {"concepts": {"heart_rate": {"valid": {"min": 70, "max": 110}, "aggregate": "max"}}}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, synthetic):
    """The bundles and predictions of a study with its own settings. The workspace is gone."""
    folder = tmp_path_factory.mktemp("trained")
    task = {"models": MODELS, "external": True, "window_hours": 24, "bin_hours": 3, "seeds": [1, 2]}
    build(study := small_study(folder, synthetic, RANGE, **task), only="predictions")
    predictions = table(study, "tasks/m/predictions")
    shutil.move(folder / "work/tasks/m/models", folder / "bundles")
    shutil.rmtree(folder / "work")
    return folder / "bundles", predictions


def test_open_stays_with_no_outcomes_get_the_pipelines_scores(trained, tmp_path, synthetic):
    bundles, predictions = trained
    raw = shutil.copytree(synthetic / "mimic", tmp_path / "raw")
    outcomes = ["dod", "dischtime", "deathtime", "hospital_expire_flag", "outtime", "los"]
    for name in ("hosp/patients", "hosp/admissions", "icu/icustays"):
        edit_raw(raw / f"{name}.csv.gz", lambda rows: rows.drop(outcomes, strict=False))
    out = tmp_path / "scores.parquet"
    run = cli("predict", bundles / "ensemble", "--kind", "mimic-iv", "--path", raw, "--out", out)
    assert run.returncode == 0 and "not scored: still open" in run.stdout, run.stderr
    scores, unscored = pl.read_parquet(out), pl.read_parquet(tmp_path / "scores.unscored.parquet")
    assert_same_scores(predictions.filter(model="ensemble", split="test"), scores)
    assert scores.height + unscored.height == pl.read_csv(raw / "icu/icustays.csv.gz").height
    assert out.stat().st_mode & 0o077 == 0

    content = b"".join(path.read_bytes() for path in bundles.rglob("*.json"))
    assert not set(re.findall(rb"(?<![\w.])\d{8}(?![\w.])", content)) & {
        b"%d" % id for id in scores["stay_id"]
    }
    assert {path.suffix for path in bundles.rglob("*.*")} == {".json", ".npz", ".md"}


def test_another_kind_of_source_and_one_stay_alone(trained, tmp_path, synthetic):
    bundles, predictions = trained
    expected = predictions.filter(model="coi", split="external")
    raw = shutil.copytree(synthetic / "eicu", tmp_path / "raw")
    model = icuflow.load_model(bundles / "coi")
    assert_same_scores(expected, model.predict("eicu", raw).predictions)
    only = pl.col("patientunitstayid") == str(expected[3, "stay_id"])
    edit_raw(
        raw / "patient.csv.gz", lambda rows: rows.filter(only).select(pl.exclude("^.*discharge.*$"))
    )
    assert_same_scores(expected[3], model.predict("eicu", raw).predictions)


def test_each_stay_that_cannot_be_scored_has_its_reason(trained, tmp_path):
    mimic = Mimic(tmp_path)
    mimic.person(1, age=17)
    mimic.person(2, leaves=20)
    mimic.person(3, leaves=None, end=None)
    mimic.chart(3, 20.9, HEART_RATE, 80)
    model = icuflow.load_model(trained[0] / "chirp")
    scores = model.predict("mimic-iv", mimic.study().parent / "raw")
    assert scores.predictions.is_empty()
    assert [reason[:10] for reason in scores.unscored["reason"]] == [
        "younger th",
        "left befor",
        "still open",
    ]
    mimic.chart(3, 21, HEART_RATE, 80)
    scores = model.predict("mimic-iv", mimic.study().parent / "raw")
    assert scores.predictions["stay_id"].to_list() == [3]
    scores = model.predict("mimic-iv", mimic.study().parent / "raw", anyway=True)
    assert scores.predictions["stay_id"].to_list() == [1, 3]
    assert "observations: in nobody's window: creatinine, lactate. " in "".join(scores.notes)


@pytest.mark.parametrize(
    ("file", "content", "kind", "message"),
    [
        ("bundle.json", "", "eicu", "is not a whole bundle"),
        ("bundle.json", '{"format": 99}', "eicu", "later icuflow"),
        ("seed-0.npz", "half", "eicu", "seed-0.npz is missing or damaged"),
        ("other", "", "mimic", "kind: should be one of"),
        ("other", "", "mimic-iv", "has no icustays.csv.gz"),
    ],
)
def test_mistakes_exit_2_and_write_nothing(
    trained, tmp_path, synthetic, file, content, kind, message
):
    bundle, out = shutil.copytree(trained[0] / "logistic", tmp_path / "b"), tmp_path / "out.parquet"
    (bundle / file).write_text(content)
    arguments = ["predict", bundle, "--kind", kind, "--path", synthetic / "eicu", "--out", out]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 2 and message in result.output and not out.exists()
