import gzip
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from icuflow.errors import UserError
from tests.studies import build, table, write_study
from tests.timelines import measured

PATIENTS = "subject_id,age,sex,secret\n1,50,M,1\n2,50,female,0\n"
EVENTS = """subject_id,time,concept,value,outcome
1,2020-01-31,Creatinine,1.0,1
2,2020-02-01 08:30:00,Grip strength,31,0
2,2020-02-02,creatinine,999,0
3,2020-02-02,creatinine,1,0
"""
ALL_DIE = "SELECT stay_id, true AS label FROM stays"
ROWS = [
    (1, datetime(2020, 1, 31), "creatinine", 1.0),
    (1, datetime(2020, 1, 31), "egfr", pytest.approx(91.69, abs=0.005)),
    (2, datetime(2020, 2, 1, 8, 30), "grip_strength", 31),
]


def own_study(folder, files, source=None, top=None, **task):
    for name, content in files.items():
        if isinstance(content, str):
            (folder / name).write_text(content)
        elif isinstance(content, bytes):
            (folder / name).write_bytes(content)
        else:
            content.write_parquet(folder / name)
    top = {"sources": {"main": {"kind": "table", "path": ".", **(source or {})}}, **(top or {})}
    return write_study(folder, {"table": "."}, top, **task)


def events(folder, files, **source):
    study = own_study(folder, files, source)
    build(study, until="sources")
    return measured(table(study, "sources/main/events"))[
        "subject_id", "time", "concept", "value"
    ].rows()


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
        (
            {"patients.csv": "subject_id,sex\n1,0\n2,1\n"},
            {},
            "column for sex should hold f,.*has 0, 1.*codes.sex",
        ),
        ({"patients.csv": "subject_id,died\n1,1\n2,1\n3,2\n"}, {}, "died should hold .* but has 2"),
        ({"patients.csv": "subject_id\n01\n02\n"}, {}, "2 ids match .* without leading zeros"),
        ({"patients.csv": "subject_id\na\nb\n"}, {}, "No id in the events is in the patients"),
        ({"events.csv": EVENTS.replace("Creatinine", "Creatinine %")}, {}, "would both become"),
        ({"events.csv": EVENTS.replace(",0\n", ',5" cuff\n', 2)}, {}, "has a stray quote"),
        ({"events.csv": EVENTS.replace(",0\n", ',cuff 5"\n', 2)}, {}, "has a stray quote"),
        ({"events.csv.gz": gzip.compress(EVENTS[:-28].encode())}, {}, "copies of one table, but"),
        ({"events.csv": EVENTS.encode("utf-16")}, {}, 'set "utf-16"'),
        ({"events.csv": EVENTS.replace("outcome", "°C").encode("cp1252")}, {}, '"cp1252"'),
        ({}, {"encoding": "rot13"}, "encoding: is no encoding"),
        ({}, {"timezone": "Paris"}, "timezone: is no time zone"),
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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excels_encodings(tmp_path, encoding):
    text = "subject_id\ttime\tTemp °C\r\n1\t2020-01-31 08:00\t37,5\r\n"
    files = {"patients.csv": PATIENTS.encode(encoding), "events.csv": text.encode(encoding)}
    wide = {"values": {"Temp °C": "temperature"}}
    assert events(tmp_path, files, encoding=encoding, events=wide) == [
        (1, datetime(2020, 1, 31, 8), "temperature", 37.5)
    ]


def test_equal_copies_in_any_format_are_one_table(tmp_path):
    copies = {"events.csv.gz": gzip.compress(EVENTS.encode()), "events.csv": EVENTS}
    copies["events.parquet"] = pl.read_csv(EVENTS.encode()).reverse()
    assert events(tmp_path, {"patients.csv": PATIENTS, **copies}) == ROWS


def test_a_result_past_the_assays_limit_is_that_limit(tmp_path):
    text = "subject_id,time,concept,value\n1,1,egfr,>60\n1,1,troponin_t,< 0.01\n1,1,lactate,≥15\n"
    found = events(tmp_path, {"patients.csv": PATIENTS, "events.csv": text}, time_unit="hours")
    assert [row[2:] for row in found] == [("egfr", 60), ("lactate", 15), ("troponin_t", 0.01)]


def test_egfr_is_derived_until_a_person_has_a_reported_one(tmp_path):
    text = "subject_id,time,concept,value\n2,1,creatinine,1\n1,2,egfr,55\n"
    text += "".join(f"1,{hour},creatinine,1\n" for hour in (1, 2, 3))
    files = {"patients.csv": PATIENTS, "events.csv": text}
    found = events(tmp_path, files, time_unit="hours")
    assert [(who, time.hour, round(x, 2)) for who, time, name, x in found if name == "egfr"] == [
        (1, 1, 91.69),
        (1, 2, 55),
        (2, 1, 68.63),
    ]
    build(
        study := own_study(
            tmp_path, files, {"time_unit": "hours"}, cohort="coi-paper", label_sql=ALL_DIE
        ),
        only="hourly",
    )
    assert table(study, "tasks/m/main/hourly").columns[2:] == [
        "aki_stage",
        "creatinine",
        "sofa_renal",
    ]


SHEET = """id,day,age,sex,died,bmi,sodium
1,2020-01-01,60,1,1,22,130
,2021-01-02,61,1,1,22,131
2,2020-01-01,70,2,2,,132
,2020-01-02,70,2,2,30,133
"""


def test_one_sheet_with_a_row_for_each_visit_and_its_own_codes(tmp_path):
    codes = {"sex": {"1": "male", "2": "F"}, "died": {"1": "no", "2": True}}
    source = {
        "patients": {"file": "sheet", "subject_id": "id", "codes": codes, "static": ["bmi"]},
        "events": {
            "file": "sheet",
            "subject_id": "id",
            "time": "day",
            "values": {"sodium": "sodium"},
        },
    }
    with pytest.raises(UserError, match=r"2 of 4 rows have no id.*fill_ids = true"):
        events(tmp_path, {"sheet.csv": SHEET}, **source)
    found = events(tmp_path, {"sheet.csv": SHEET}, fill_ids=True, **source)
    assert [(row[0], row[3]) for row in found] == [
        *[(1, 22), (1, 130), (1, 131)],
        *[(2, 30), (2, 132), (2, 133)],
    ]
    stays, people = (
        table(tmp_path / "study.toml", f"sources/main/{x}") for x in ("stays", "patients")
    )
    assert stays["age", "died_in_hospital"].rows() == [(60, False), (70, True)]
    assert people["sex"].to_list() == ["male", "female"]
    with pytest.raises(UserError, match="the static column bmi differs"):
        events(tmp_path, {"sheet.csv": SHEET.replace(",,132", ",29,132")}, fill_ids=True, **source)


def test_a_folder_with_a_file_for_each_person(tmp_path):
    (tmp_path / "people").mkdir()
    files = {
        "people/p1.csv": "time,HR,age\n01/02/2020 08:00,70,50\n",
        "people/p2.csv": "age;HR;time\n60;80;13/02/2020 08:00\n",
    }
    each = {"file": "people/*.csv", "id_from_file_name": True}
    found = events(tmp_path, files, patients=each, events=each | {"values": {"HR": "heart_rate"}})
    assert found == [
        ("p1", datetime(2020, 2, 1, 8), "heart_rate", 70),
        ("p2", datetime(2020, 2, 13, 8), "heart_rate", 80),
    ]
    with pytest.raises(UserError, match=r'set file = "people/\*.csv"'):
        events(tmp_path, files, patients={"file": "people"})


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
        ("hours", {"models": ["logistic"], "trusted_inputs": ["marker"]}, "auroc", 0.9),
        (
            "days",
            {
                "kind": "kidney-failure",
                "models": ["logistic", "chirp"],
                "trusted_inputs": ["marker"],
            },
            "auroc",
            0.8,
        ),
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
