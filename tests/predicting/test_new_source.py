"""A colleague's own files are scored, whatever the maker's looked like."""

import csv

import polars as pl
import pytest
from click.testing import CliRunner

import icuflow
from icuflow.cli import main
from icuflow.pipeline.concepts import dictionary
from icuflow.workflow import study as study_module
from tests.clinic import ARRIVAL, TYPICAL, clinic, clinic_study, save, times
from tests.studies import assert_same_scores, build, small_study, table

EVENTS, PATIENTS = clinic()
MAKERS = {
    "time_unit": "hours",
    "units": {"creatinine": "umol/L"},
    "label_only": ["adjudicated"],
    "patients": {"file": "people", "subject_id": "mrn", "static": ["adjudicated"]},
    "events": {"file": "labs", "subject_id": "mrn", "values": {n.upper(): n for n in TYPICAL}},
}


def in_hours(rows):
    return rows.with_columns((pl.col(pl.Datetime) - ARRIVAL).dt.total_hours())


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    (data := tmp_path_factory.mktemp("maker") / "data").mkdir()
    wide = times(in_hours(EVENTS), "creatinine", 88.4).pivot("concept", values="value")
    wide.rename({"subject_id": "mrn"}).write_csv(data / "labs.csv")
    people = in_hours(PATIENTS).rename({"subject_id": "mrn"}).with_columns(adjudicated=1)
    people.write_csv(data / "people.csv")
    build(study := clinic_study(data.parent, MAKERS), only="predictions")
    return study


def predict(study, *options):
    bundle = study.parent / "work/tasks/m/models/logistic"
    return CliRunner().invoke(main, list(map(str, ["predict", bundle, *options])))


def assert_as_in_the_study(study, scores):
    assert_same_scores(
        table(study, "tasks/m/predictions").drop("stay_id"), scores.drop("stay_id"), 2e-2
    )


def test_the_makers_own_files_need_no_label_column(study, tmp_path):
    for name in ("labs.csv", "people.csv"):
        rows = pl.read_csv(study.parent / "data" / name)
        rows.drop("adjudicated", "died", strict=False).write_csv(tmp_path / name)
    result = predict(study, "--kind", "table", "--path", tmp_path, "--out", tmp_path / "x.parquet")
    assert "read as the maker's were, with creatinine in umol/L" in result.output
    assert_as_in_the_study(study, pl.read_parquet(tmp_path / "x.parquet"))


def test_the_usual_names_with_dates_and_our_units_need_nothing(study, tmp_path):
    model = icuflow.load_model(study.parent / "work/tasks/m/models/logistic")
    assert_as_in_the_study(
        study, model.predict("table", save(tmp_path, EVENTS, PATIENTS)).predictions
    )
    assert_as_in_the_study(study, model.predict_frames(EVENTS, PATIENTS).predictions)


def test_the_makers_units_are_dropped_if_the_values_deny_them(tmp_path):
    save(tmp_path / "data", times(EVENTS, "creatinine", 88.4), PATIENTS)
    build(study := clinic_study(tmp_path, {"units": MAKERS["units"]}), only="predictions")
    model = icuflow.load_model(tmp_path / "work/tasks/m/models/logistic")
    for factor in (1, 88.4):
        scores = model.predict_frames(times(EVENTS, "creatinine", factor), PATIENTS)
        assert_as_in_the_study(study, scores.predictions)


@pytest.mark.parametrize("heading", ["", "[sources.mine]\n"])
def test_a_mapping_and_a_unit_give_a_file_that_is_safe_in_a_spreadsheet(study, tmp_path, heading):
    as_formula = pl.format("=cmd|{}", "subject_id").alias("subject_id")
    events = times(EVENTS, "glucose", 1 / 18.016).with_columns(
        pl.col("concept").replace("lactate", "LAC")
    )
    events = events.with_columns(as_formula).rename({"value": "result"})
    save(
        tmp_path / "mine", events, PATIENTS.with_columns(as_formula, age=pl.int_range(5, 205) % 90)
    )
    (tmp_path / "mine.toml").write_text(
        f'{heading}kind = "table"\npath = "mine"\n'
        'events = { value = "result", rename = { LAC = "lactate" } }\n'
    )
    options = ["--mapping", tmp_path / "mine.toml", "--unit", "glucose=mmol/L"]
    for _ in range(2):  # its own files may be replaced
        result = predict(study, *options, "--out", tmp_path / "out.csv")
        assert result.exit_code == 0, result.output
    for name in ("out.csv", "out.unscored.csv"):
        with (tmp_path / name).open(encoding="utf-8-sig") as file:
            ids = [row["subject_id"] for row in csv.DictReader(file)]
        assert ids and all(id.startswith("'=cmd|") for id in ids)


@pytest.mark.parametrize("name", ["events.csv", "patients.csv", "events.parquet", "notes.csv"])
def test_no_file_of_the_users_is_written_over(study, tmp_path, name):
    save(tmp_path, EVENTS, PATIENTS)
    EVENTS.write_parquet(tmp_path / "events.parquet")
    (tmp_path / "notes.unscored.csv").write_text("subject_id,reason,checked by\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = predict(study, "--kind", "table", "--path", tmp_path, "--out", tmp_path / name)
    assert result.exit_code == 2 and "is no output of `icuflow predict`" in result.output
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_bundle_keeps_the_conditions_that_it_learned_from(tmp_path, synthetic, monkeypatch):
    study = small_study(tmp_path, synthetic, kind="kidney-failure", visits=2, horizon_days=1500)
    build(study, only="predictions")
    changed = {
        name: {"role": "care", "icd10": "^X"} for name in reversed(dictionary.condition_sets())
    }
    monkeypatch.setattr(study_module, "condition_sets", lambda: changed)
    with pytest.warns(UserWarning, match="out of date"):
        model = icuflow.load_model(tmp_path / "work/tasks/m/models/logistic")
    scores = model.predict("mimic-iv", synthetic / "mimic").predictions
    assert_same_scores(table(study, "tasks/m/predictions"), scores)
