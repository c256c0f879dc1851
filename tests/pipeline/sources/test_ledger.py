"""Every row that is read has one fate."""

import polars as pl
import pytest

from icuflow import sql
from icuflow.errors import UserError
from tests.handmade import HEART_RATE, Eicu, Mimic
from tests.pipeline.sources.test_own_table import own_study
from tests.studies import build, read_raw, summary, table, write_study


def fates(study, **choice):
    build(study, only="events")
    rows = table(study, "sources/main/ledger").filter(**choice)
    return {(concept or item, fate): n for _, concept, item, fate, n in rows.rows()}


def test_a_databases_rows_by_hand(tmp_path):
    mimic = Mimic(tmp_path)
    mimic.person(1)
    for value in (80, 0, 300, 999_999, None):
        mimic.chart(1, 1, HEART_RATE, value)
    mimic.chart(404, 1, HEART_RATE, 80)
    mimic.chart(1, None, HEART_RATE, 80)
    mimic.chart(1, 1, 226730, 170)
    mimic.chart(1, 1, 223900, 1, "No Response-ETT")
    mimic.add("d_items", itemid=220074, label="Central Venous Pressure")
    for item in [220074] * 11 + [220048] * 10:
        mimic.chart(1, 1, item, 5)
    study = mimic.study(
        concepts=["heart_rate", "lactate", "gcs_verbal", "intubated"], models=["sofa"]
    )
    assert fates(study, table="chartevents") == {
        ("heart_rate", "kept"): 1,
        ("heart_rate", "not a number"): 1,
        ("heart_rate", "no time"): 1,
        ("heart_rate", "out of range"): 3,
        ("heart_rate", "unknown patient"): 1,
        ("gcs_verbal", "kept"): 1,
        ("height", "concept not in use"): 1,
        ("220074 / Central Venous Pressure", "not mapped"): 11,
        (None, "not mapped"): 10,
    }
    assert fates(study, table="derived")["intubated", "kept"] == 1
    notes = summary(study, "sources/main/events.parquet").notes
    assert notes[0].startswith("no value for: ") and " lactate," in notes[0]
    assert "heart_rate (86%, mostly out of range). Check the unit" in notes[1]


def test_a_table_with_a_column_for_each_item_counts_values(tmp_path):
    eicu = Eicu(tmp_path)
    eicu.stay(1)
    for minute, rate in enumerate([70, 80, 0, "x", None]):
        eicu.monitor(1, minute, heartrate=rate)
    eicu.monitor(404, 0, heartrate=70)
    assert fates(eicu.study(), table="vitalPeriodic") == {
        ("heart_rate", "kept"): 2,
        ("heart_rate", "not a number"): 1,
        ("heart_rate", "out of range"): 1,
        ("heart_rate", "unknown patient"): 1,
    }


def test_a_users_long_and_wide_files(tmp_path):
    files = {
        "patients.csv": "subject_id\n1\n",
        "events.csv": "subject_id,time,concept,value\n1,1,NA,140\n1,1,,5\n1,,grip,3\n9,1,grip,3\n",
        "visits.csv": "subject_id,time,hr\n1,1,70\n1,2,\n1,3,refused\n1,4,71\n",
    }
    events = [{}, {"file": "visits.csv", "values": {"hr": "heart_rate"}}]
    study = own_study(tmp_path, files, {"time_unit": "hours", "events": events})
    assert fates(study, table="events") == {
        ("na", "kept"): 1,
        (None, "no concept"): 1,
        ("grip", "no time"): 1,
        ("grip", "unknown patient"): 1,
    }
    assert fates(study, table="visits.csv") == {
        ("heart_rate", "kept"): 2,
        ("heart_rate", "not a number"): 1,
    }


def test_a_query_that_loses_a_row_blocks_the_events(tmp_path, monkeypatch):
    mimic, text = Mimic(tmp_path), sql.text
    mimic.person(1)
    mimic.chart(1, 1, HEART_RATE, 80)
    mimic.chart(1, 2, HEART_RATE, 90)
    lossy = {"mimic_iv/chartevents": "FROM ({}) WHERE value < 85"}
    monkeypatch.setattr(sql, "text", lambda name: lossy.get(name, "{}").format(text(name)))
    with pytest.raises(UserError, match=r"fates_add_up.*heart_rate has 2 rows .* but 1 fates"):
        build(mimic.study(), only="events")
    assert not (tmp_path / "work/sources/main/events.parquet").exists()


@pytest.mark.parametrize(
    ("kind", "name", "tables"),
    [
        ("mimic-iv", "mimic-iv-demo", ["chartevents", "labevents", "outputevents"]),
        pytest.param(
            "eicu",
            "eicu-demo",
            ["lab", "nurseCharting", "respiratoryCharting", "intakeOutput"],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_demos_ledgers_add_up_to_their_files(tmp_path, real_data, kind, name, tables):
    build(study := write_study(tmp_path, {kind: real_data / name}), only="events")
    ledger, events = (table(study, f"sources/main/{x}") for x in ("ledger", "events"))
    for raw in tables:
        [path] = (real_data / name).rglob(f"{raw}.csv.gz")
        assert ledger.filter(table=raw)["rows"].sum() == read_raw(path).height
    kept = ledger.filter(fate="kept").group_by("concept").agg(pl.col("rows").sum())
    assert dict(kept.rows())["gcs_eye"] == events.filter(concept="gcs_eye").height
