import json
import shutil
from datetime import datetime

import meds
import polars as pl
import pyarrow.parquet as pq
import pytest
import torch
from click.testing import CliRunner

import icuflow
from icuflow.cli import main
from tests.handmade import at
from tests.studies import build, small_study, summary, table, write_study
from tests.timelines import measured

TASK = {"concepts": ["heart_rate", "temperature", "creatinine", "gcs_total", "urine"]}
TASK["concepts"] += ["norepinephrine", "ventilated", "sofa", "pf_ratio"]


def assert_valid(folder):
    shards = [meds.DataSchema.validate(pq.read_table(p)) or p for p in folder.glob("data/*")]
    data = pl.concat(map(pl.read_parquet, sorted(shards, key=lambda path: int(path.stem))))
    assert data.equals(data.sort("subject_id", "time", maintain_order=True))
    codes = pq.read_table(folder / meds.code_metadata_filepath)
    meds.CodeMetadataSchema.validate(codes)
    assert set(codes["code"].to_pylist()) == set(data["code"])
    meds.SubjectSplitSchema.validate(pq.read_table(folder / meds.subject_splits_filepath))
    about = json.loads((folder / meds.dataset_metadata_filepath).read_text())
    meds.DatasetMetadataSchema.validate(about)
    labels = {path.parent.name: pq.read_table(path) for path in folder.glob("labels/*/*")}
    for rows in labels.values():
        meds.LabelSchema.validate(rows)
    return data, {name: pl.from_arrow(rows) for name, rows in labels.items()}


def assert_same_tensors(first, second, name):
    one, other = (torch.load(s.parent / "work/tasks/m/main" / name) for s in (first, second))
    assert one.keys() == other.keys()
    for key, value in one.items():
        if torch.is_tensor(value):
            torch.testing.assert_close(other[key], value, rtol=0, atol=0, equal_nan=True)
        else:
            assert other[key] == value


@pytest.mark.parametrize(("kind", "name"), [("mimic-iv", "mimic"), ("eicu", "eicu")])
def test_a_round_trip_gives_the_same_cohort_and_tensors(
    tmp_path, synthetic, monkeypatch, kind, name
):
    monkeypatch.setattr("icuflow.pipeline.meds_export._ROWS_PER_SHARD", 5000)
    first, out = write_study(tmp_path / "a", {kind: synthetic / name}, **TASK), tmp_path / "meds"
    command = ["export", str(first), "--out", str(out)]
    assert "--until cohort" in CliRunner().invoke(main, command).output and not out.exists()
    build(first, until="features")
    assert CliRunner().invoke(main, command).exit_code == 0
    assert "is not empty" in CliRunner().invoke(main, command).output
    assert out.stat().st_mode & 0o077 == 0

    data, labels = assert_valid(out)
    cohort = table(first, "tasks/m/main/cohort").sort("subject_id")
    assert labels["outcome"][:, 1:].rows() == cohort["predicted_at", "label"].rows()
    assert data["replaced_at"].is_null().all()  # a revised result is not there twice
    deaths = table(first, "sources/main/patients")["died_at"].count()
    assert data.filter(code="MEDS_DEATH").height == deaths > 0
    splits = pl.read_parquet(out / meds.subject_splits_filepath)["split"]
    assert ((splits == meds.held_out_split) == (cohort["split"] == "test")).all()
    assert (data["time"] > data["measured_at"]).any()  # a lab is dated when it was filed

    build(second := write_study(tmp_path / "b", {"meds": out}, **TASK), until="features")
    for name in ("sources/main/events", "tasks/m/main/cohort", "tasks/m/main/attrition"):
        assert table(second, name).equals(table(first, name))
    for name in ("hourly.pt", "graphs.pt"):
        assert_same_tensors(first, second, name)

    shutil.rmtree(out / "metadata")  # the standard's own rows tell the same story
    build(second, until="cohort")
    columns = ["stay_id", "predicted_at", "age", "sex", "label", *["split"] * (kind == "mimic-iv")]
    found = table(second, "tasks/m/main/cohort").filter(
        pl.col("stay_id").is_in(cohort["stay_id"].implode())
    )
    assert found.sort("stay_id")[columns].equals(cohort.sort("stay_id")[columns])
    ages = table(first, "sources/main/stays").join(table(second, "sources/main/stays"), "stay_id")
    assert (ages["age"] == ages["age_right"]).all() and ages["subject_id"].is_duplicated().any()


def test_a_forecast_survives_the_trip_with_its_diagnoses(tmp_path, synthetic):
    task = {"kind": "kidney-forecast", "concepts": ["creatinine"], "models": ["last_value"]}
    build(first := small_study(tmp_path / "a", synthetic, settings={}, **task), until="features")
    icuflow.export(first, tmp_path / "meds")
    data, labels = assert_valid(tmp_path / "meds")
    assert "ICD10//N1830" in data["code"]
    assert sum(map(len, labels.values())) == table(first, "tasks/m/main/targets").height
    assert sorted(labels) == ["egfr_in_180_days", "egfr_in_30_days", "egfr_in_90_days"]
    build(second := write_study(tmp_path / "b", {"meds": "../meds"}, **task), until="features")
    assert_same_tensors(first, second, "daily.pt")


@pytest.fixture
def foreign(tmp_path):
    def study(codes):
        top = {"sources": {"main": {"kind": "meds", "path": "raw", "codes": codes}}}
        return write_study(tmp_path, {"meds": "raw"}, top)

    rows = [
        *((person, datetime(2090, 6, 1), "MEDS_BIRTH", None) for person in (1, 2, 3)),
        *((person, at(0), "UNIT_IN//MICU", None) for person in (1, 2, 3)),
        *((person, at(60), "ICU_DISCHARGE//MICU", None) for person in (1, 2, 3)),
        *((person, at(100), "HOSPITAL_DISCHARGE//X", None) for person in (1, 2)),
        (1, None, "GENDER//F", None),
        (1, datetime(2150, 3, 5), "MEDS_DEATH", None),  # the day of the discharge
        (2, datetime(2150, 3, 6), "MEDS_DEATH", None),
        (1, at(1), "LAB//223761//°F", 98.6),
        (1, at(2), "LAB//2237610//°F", 99),
        (1, at(3), "LAB//CREAT//umol/L", 88.4),
        (2, at(4), "lactate", 2.1),
        (2, at(4), "DAYS_TO_DEATH", 4),
    ]
    schema = {"subject_id": pl.Int64, "time": pl.Datetime, "code": str, "numeric_value": pl.Float32}
    (tmp_path / "raw/data/train").mkdir(parents=True)
    pl.DataFrame(rows, schema, orient="row").write_parquet(tmp_path / "raw/data/train/0.parquet")
    return study


def test_another_tools_dataset_is_read_by_its_code_mapping(foreign):
    codes = {
        "UNIT_IN": "icu_admission",
        "LAB//223761": {"concept": "temperature", "convert": "to_celsius"},
        "LAB//CREAT": {"concept": "creatinine", "scale": 1 / 88.4},
        "LAB//1": "bun",
    }
    build(study := foreign(codes), only="observations")
    cohort = table(study, "tasks/m/main/cohort")
    assert cohort["subject_id", "age", "sex", "label"].rows() == [
        (1, 59, "female", 1),
        (2, 59, None, 0),
    ]
    assert table(study, "tasks/m/main/excluded")["reason"].to_list() == ["outcome unknown"]
    assert measured(table(study, "tasks/m/main/observations")).rows() == [
        (1, "creatinine", 3, pytest.approx(1)),
        (1, "temperature", 1, 37),
        (2, "lactate", 4, 2.1),
    ]
    assert (
        summary(study, "sources/main/staged/events.parquet").checks[1].detail == "no code for: bun"
    )


def test_mistakes_are_named(foreign, tmp_path):
    with pytest.raises(icuflow.UserError, match="the source has no ICU stays"):
        build(foreign({}), until="cohort")
    (tmp_path / "raw/metadata").mkdir()
    (tmp_path / "raw/metadata/dataset.json").write_text('{"icuflow": {"format": 99}}')
    with pytest.raises(icuflow.UserError, match="later icuflow"):
        build(foreign({}))
    shutil.rmtree(tmp_path / "raw/metadata")
    shutil.rmtree(tmp_path / "raw/data")
    with pytest.raises(icuflow.UserError, match="is no MEDS dataset"):
        build(foreign({}))


def dataset(folder, rows, source=None, splits=None, **task):
    """Each row is a person, an hour or time, a code and perhaps a number or text, and a unit."""
    records = [
        {
            "subject_id": person,
            "time": time if isinstance(time, datetime) else at(time),
            "code": code,
            "text_value" if isinstance(value, str) else "numeric_value": value,
            "unit": unit,
        }
        for person, time, code, value, unit, *_ in ((*row, None, None) for row in rows)
    ]
    schema = {"subject_id": int, "time": pl.Datetime("us"), "numeric_value": float}
    schema |= dict.fromkeys(["code", "text_value", "unit"], str)
    for name in ("data", "metadata"):
        (folder / "raw" / name).mkdir(parents=True, exist_ok=True)
    pl.DataFrame(records, schema).write_parquet(folder / "raw/data/0.parquet")
    if splits:
        people = pl.DataFrame({"subject_id": range(len(splits)), "split": splits})
        people.write_parquet(folder / "raw/metadata/subject_splits.parquet")
    top = {"sources": {"main": {"kind": "meds", "path": "raw", **(source or {})}}}
    return write_study(folder, {"meds": "raw"}, top, min_age=0, **task)


def stay(person):
    marks = {0: "ICU_ADMISSION//Medical Intensive Care Unit (MICU)", 100: "ICU_DISCHARGE//X"}
    return [(person, hour, code) for hour, code in (marks | {200: "HOSPITAL_DISCHARGE//X"}).items()]


def test_both_conventions_of_mimic_iv_meds_need_no_mapping(tmp_path):
    rows = [
        (1, 1, "LAB//220045//bpm", 80),
        (1, 1, "LAB//223761//°F", 98.6),
        (1, 1, "LAB//223900//UNK", "No Response-ETT"),
        (1, 0.5, "SUBJECT_FLUID_OUTPUT//227488//mL", 500),
        (1, 0.6, "SUBJECT_FLUID_OUTPUT//227489//mL", 600),
        (1, 44, "LAB//50912//mg/dL", 1.5),  # dated at the draw
        (1, 45, "LAB//50912//mg/dL", 9),
        (1, 45, "LAB//SPECIMEN_COLLECTED//50983//STAT"),
        (1, 48, "LAB//RESULT//50983//mEq/L", 140),  # dated when filed
        (1, 2, "LAB//RESULT//51003//ng/mL", "<0.01"),
        *[(1, 3.05, "LAB//RESULT//52033//UNK", "VEN."), (1, 3, "LAB//RESULT//50821//mm Hg", 40)],
        *[(1, 3.15, "LAB//RESULT//52033//UNK", "ART."), (1, 3.2, "LAB//RESULT//50821//mm Hg", 95)],
    ]
    build(study := dataset(tmp_path, stay(1) + rows), only="observations")
    assert measured(table(study, "tasks/m/main/observations"))["concept", "value"].rows() == [
        *[("creatinine", 1.5), ("heart_rate", 80), ("intubated", 1), ("po2", 95)],
        *[("sodium", 140), ("temperature", 37), ("troponin_t", 0.01), ("urine", 100)],
    ]
    assert table(study, "tasks/m/main/cohort")["unit_type"].to_list() == ["medical"]
    assert table(study, "sources/main/ledger").filter(table="data")["rows"].sum() == len(rows) + 3


def test_units_in_a_column_a_code_or_the_study_and_bare_dates(tmp_path):
    rows = [
        *[(1, 1, "CREAT//umol/L", 88.4), (1, 2, "CREAT//mg/dL", 1), (1, 3, "CREAT", 10, "mg/L")],
        (1, 1, "GLU", 5.551),
        *[(1, datetime(2150, 3, day), "lactate", day) for day in (2, 3)],
    ]
    source = {"codes": {"CREAT": "creatinine", "GLU": "glucose"}}
    with pytest.raises(icuflow.UserError, match='glucose = "mmol/L"'):
        build(dataset(tmp_path, stay(1) + rows, source), only="observations")
    study = dataset(tmp_path, stay(1) + rows, source | {"units": {"glucose": "mmol/L"}})
    build(study, only="observations")
    assert measured(table(study, "tasks/m/main/observations"))["value"].to_list() == [
        1,
        1,
        1,
        100,
        2,
    ]


def test_an_exact_time_of_death_beats_the_date_and_a_move_between_units_is_one_stay(tmp_path):
    deaths = {1: 199, 2: 203, 3: at(200).replace(hour=0, minute=0), 4: -50}
    rows = [row for who, died in deaths.items() for row in (*stay(who), (who, died, "MEDS_DEATH"))]
    rows += [(1, 10, "ICU_DISCHARGE"), (1, 10, "ICU_ADMISSION"), (1, 1, "lactate", 2)]
    build(study := dataset(tmp_path, rows), until="sources")
    assert table(study, "sources/main/stays")["outtime", "died_in_hospital"].rows() == [
        (at(100), outcome) for outcome in (True, False, True, None)
    ]


def test_a_datasets_own_splits_hold_unless_the_study_asks_for_others(tmp_path):
    splits = ["train"] * 20 + ["tuning"] * 3 + ["held_out"] * 7
    rows = [row for person in range(30) for row in (*stay(person), (person, 1, "lactate", 2))]
    build(study := dataset(tmp_path, rows, splits=splits), until="cohort")
    cohort = table(study, "tasks/m/main/cohort")
    assert cohort["split"].to_list() == ["train"] * 20 + ["validation"] * 3 + ["test"] * 7
    assert set(cohort["fold"][:20]) == {1, 2, 3, 4}
    build(study := dataset(tmp_path, rows, splits=splits, test_share=0.4), until="cohort")
    assert (table(study, "tasks/m/main/cohort")["split"] == "test").sum() == 12
