from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from icuflow.errors import UserError
from tests.studies import build, table, write_study

PATIENTS = "subject_id,age,sex,secret\n1,50,M,1\n2,50,female,0\n"
EVENTS = """subject_id,time,concept,value,outcome
1,2020-01-31,Creatinine,1.0,1
2,2020-02-01 08:30:00,Grip strength,31,0
2,2020-02-02,creatinine,999,0
3,2020-02-02,creatinine,1,0
"""
ROWS = [
    (1, datetime(2020, 1, 31), "creatinine", 1.0),
    (1, datetime(2020, 1, 31), "egfr", pytest.approx(91.69, abs=0.005)),
    (2, datetime(2020, 2, 1, 8, 30), "grip_strength", 31),
]


def own_study(folder, files, source=None, **task):
    for name, content in files.items():
        if isinstance(content, str):
            (folder / name).write_text(content)
        else:
            content.write_parquet(folder / name)
    top = {"sources": {"main": {"kind": "table", "path": ".", **(source or {})}}}
    return write_study(folder, {"table": "."}, top, **task)


def events(folder, files, **source):
    study = own_study(folder, files, source)
    build(study, until="sources")
    return table(study, "sources/main/events")["subject_id", "time", "concept", "value"].rows()


def test_the_usual_layout_needs_no_mapping(tmp_path):
    files = {"patients.csv": PATIENTS + "Total,100,,1\n", "events.csv": EVENTS}
    assert events(tmp_path, files) == ROWS


def test_wide_parquet_with_mapped_columns_reads_no_other_column(tmp_path):
    wide = pl.DataFrame(
        {
            "MRN": [1.0, 2.0],
            "Seen": [datetime(2020, 1, 31), datetime(2020, 2, 1, 8, 30)],
            "SCr": [1.0, None],
            "Grip (kg)": [None, 31],
            "outcome": [1, 0],
        }
    )
    files = {"people.csv": "Id;Years;Gender\n1;50,5;m\n2;50;F\n", "labs.parquet": wide}
    people = {"file": "people", "subject_id": "Id", "age": "Years", "sex": "Gender"}
    values = {"SCr": "creatinine", "Grip (kg)": "grip_strength"}
    labs = {"file": "labs.parquet", "subject_id": "MRN", "time": "Seen", "values": values}
    assert events(tmp_path, files, patients=people, events=labs) == ROWS


def test_a_workbook_with_a_cover_sheet_a_title_and_real_dates(tmp_path):
    rows = pl.read_csv(EVENTS.encode()).with_columns(
        pl.col("time").str.replace(r"(-\d\d)$", "$1 00:00:00").str.to_datetime()
    )
    with xlsxwriter.Workbook(tmp_path / "Events.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Exported for the study")
        book.add_worksheet("Data").write(0, 0, "Laboratory values")
        rows.write_excel(book, "Data", position="B3")
    assert events(tmp_path, {"patients.csv": PATIENTS}) == ROWS


def test_numeric_times_text_ids_renaming_and_static_values(tmp_path):
    files = {
        "patients.csv": "subject_id,weight\n007,70\n7,80\n",
        "events.csv": "subject_id,time,concept,value\n007,0.0027378508,GFR,40\n7,-1,GFR,50\n",
    }
    source = {"patients": {"static": ["weight"]}, "events": {"rename": {"GFR": "egfr"}}}
    assert events(tmp_path, files, time_unit="years", **source) == [
        ("007", datetime(2000, 1, 1), "weight", 70),
        ("007", datetime(2000, 1, 2), "egfr", 40),
        ("7", datetime(1998, 12, 31, 18), "egfr", 50),
        ("7", datetime(2000, 1, 1), "weight", 80),
    ]


@pytest.mark.parametrize(
    ("files", "source", "message"),
    [
        ({"patients.csv": PATIENTS + "2,1,M,0\n"}, {}, "patients.csv needs one row per person"),
        ({"patients.csv": "subject_id,sex\n1,0\n2,1\n"}, {}, "column for sex should hold f,"),
        ({"patients.csv": "subject_id,sex\n"}, {}, "patients.csv has no rows"),
        ({"events.csv": "subject_id,time,concept,value\n1,5,a,1\n"}, {}, "need a time_unit"),
        ({"events.csv": "subject_id,time,concept,value\n"}, {}, "name 0 concepts"),
        ({}, {"time_unit": "days"}, "events.csv: the column time should hold numbers"),
        ({}, {"patients": {"died": "dead"}}, "patients.csv has no column dead"),
        ({}, {"patients": {"died": "secret", "static": ["Secret"]}}, "secret is an outcome"),
        ({}, {"events": {"file": "labs"}}, "has no labs as CSV, Parquet or .xlsx"),
    ],
)
def test_mistakes_are_named(tmp_path, files, source, message):
    with pytest.raises(UserError, match=message):
        events(tmp_path, {"patients.csv": PATIENTS, "events.csv": EVENTS} | files, **source)


@pytest.fixture
def cohort():
    """Text ids, and a marker of our own that is higher in those who die or fail."""
    random = np.random.default_rng(0)
    people = pl.DataFrame(
        {"subject_id": [f"p{n}" for n in range(120)], "risk": random.normal(size=120)}
    )
    times = pl.DataFrame({"time": np.arange(0, 1000, 20)})
    rows = people.join(times, how="cross").with_columns(concept=pl.lit("marker"))
    rows = rows.with_columns(value=pl.col("risk") + random.normal(0, 0.3, rows.height))
    is_case = pl.col("risk") > 0.5
    people = people.with_columns(
        died=is_case, kidney_failure=is_case, follow_up=1500 - 500 * is_case
    )
    return {"patients.parquet": people, "events.parquet": rows}


@pytest.mark.parametrize(
    ("unit", "task", "metric", "least"),
    [
        ("hours", {"kind": "icu-mortality", "models": ["logistic"]}, "auroc", 0.9),
        ("days", {"kind": "kidney-failure", "models": ["logistic", "chirp"]}, "auroc", 0.8),
        (
            "days",
            {
                "kind": "kidney-forecast",
                "targets": ["marker"],
                "models": ["lightgbm"],
                "horizon_days": 40,
            },
            "skill",
            0.15,
        ),
    ],
)
def test_a_table_serves_every_task(tmp_path, cohort, unit, task, metric, least):
    study = own_study(tmp_path, cohort, {"time_unit": unit}, seeds=[1], **task)
    build(study)
    assert (
        table(study, "tasks/m/metrics").filter(split="test", metric=metric)["value"].min() > least
    )
    assert table(study, "tasks/m/predictions")["subject_id"].str.starts_with("p").all()


def test_a_tables_own_stay_times_decide_the_mortality_cohort(tmp_path):
    people = pl.DataFrame(
        {
            "subject_id": [1, 2, 3],
            "intime": [date(2020, 1, 1)] * 3,
            "outtime": [date(2020, 1, 3), date(2020, 1, 2), date(2020, 1, 9)],
            "died": ["Yes", "no", "?"],
        }
    )
    study = own_study(tmp_path, {"patients.parquet": people, "events.csv": EVENTS})
    build(study, until="cohort")
    assert table(study, "tasks/m/main/cohort")["subject_id", "label"].rows() == [(1, 1)]
