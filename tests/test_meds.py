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

TASK = {"concepts": ["heart_rate", "temperature", "creatinine", "gcs_total", "urine"]}


def assert_valid(folder):
    shards = [meds.DataSchema.validate(pq.read_table(p)) or p for p in folder.glob("data/*")]
    data = pl.concat(map(pl.read_parquet, sorted(shards)))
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
    splits = pl.read_parquet(out / meds.subject_splits_filepath)["split"]
    assert ((splits == meds.held_out_split) == (cohort["split"] == "test")).all()
    assert (data["time"] > data["measured_at"]).any()  # a lab is dated when it was filed

    build(second := write_study(tmp_path / "b", {"meds": out}, **TASK), until="features")
    for name in ("sources/main/events", "tasks/m/main/cohort", "tasks/m/main/attrition"):
        assert table(second, name).equals(table(first, name))
    for name in ("hourly.pt", "graphs.pt"):
        assert_same_tensors(first, second, name)

    if kind == "mimic-iv":  # the standard's own rows tell the same story
        shutil.rmtree(out / "metadata")
        build(second, until="cohort")
        columns = ["stay_id", "predicted_at", "age", "sex", "label", "split"]
        found = table(second, "tasks/m/main/cohort").sort("subject_id")
        assert found[columns].equals(cohort[columns])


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
    assert table(study, "tasks/m/main/observations").filter(pl.col("concept") != "egfr").rows() == [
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
