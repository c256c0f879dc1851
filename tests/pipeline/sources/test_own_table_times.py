"""In a user's own table, a value counts from when it was surely known, on one clock."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import icuflow
from icuflow.errors import UserError
from tests.pipeline.sources.test_own_table import own_study
from tests.studies import build, cli, summary, table

PERSON = "subject_id,intime,outtime,died\n1,2021-05-13 16:00:00,2021-05-21 06:00:00,0\n"
HEADER = "subject_id,time,concept,value\n"


def inputs(folder, events, people=PERSON, source=None, **task):
    name = "events.csv" if isinstance(events, str) else "events.parquet"
    study = own_study(folder, {"patients.csv": people, name: events}, source, **task)
    build(study, only="observations")
    return table(study, "tasks/m/main/observations")["concept", "value"].rows()


@pytest.mark.parametrize("spelling", ["2021-05-{}", "{}.05.2021", "2021-05-{} 00:00:00"])
def test_a_bare_date_is_known_at_the_end_of_its_day(tmp_path, spelling):
    """Hour 48 is 16:00 on the 15th. The first date is that of the admission."""
    rows = [f"1,{spelling.format(day)},lactate,{day - 10}\n" for day in (12, 13, 14, 15)]
    at_midnight = "1,2021-05-14 09:00:00,heart_rate,70\n1,2021-05-15 00:00:00,heart_rate,80\n"
    assert inputs(tmp_path, HEADER + "".join(rows) + at_midnight) == [
        *[("heart_rate", 70), ("heart_rate", 80)],
        *[("lactate", 3), ("lactate", 4)],
    ]


def test_so_is_one_among_times_a_typed_date_and_a_whole_number_of_days(tmp_path):
    text = HEADER + "1,2021-05-14 09:00,lactate,1\n1,2021-05-15,lactate,9\n"
    assert inputs(tmp_path, text) == [("lactate", 1)]
    (tmp_path / "events.csv").unlink()
    rows = pl.DataFrame({"value": [1, 9]}).with_columns(subject_id=1, concept=pl.lit("lactate"))
    dated = rows.with_columns(time=pl.Series([date(2021, 5, 14), date(2021, 5, 15)]))
    assert inputs(tmp_path, dated) == [("lactate", 1)]
    people, numbered = "subject_id,outtime,died\n1,99,0\n", pl.Series("time", [1, 2])
    found = inputs(tmp_path, rows.with_columns(numbered), people, {"time_unit": "days"})
    assert found == [("lactate", 1)]
    found = inputs(tmp_path, rows.with_columns(numbered * 24), people, {"time_unit": "hours"})
    assert found == [("lactate", 1), ("lactate", 9)]


@pytest.mark.parametrize("is_typed", [False, True])
def test_mixed_clocks_are_refused_until_a_timezone_joins_them(tmp_path, is_typed):
    events = HEADER + "1,2021-05-15T15:00:00+02:00,lactate,1\n1,2021-05-15T15:00:00Z,lactate,9\n"
    if is_typed:
        events = pl.read_csv(events.encode(), try_parse_dates=True)
    with pytest.raises(UserError, match=r"events\.\w+ have an offset .* patients\.csv have none"):
        inputs(tmp_path, events)
    assert inputs(tmp_path, events, source={"timezone": "Europe/Paris"}) == [("lactate", 1)]


def test_a_column_named_known_at_is_used_and_a_near_miss_is_refused(tmp_path):
    events = "subject_id,time,concept,value,{}\n1,2021-05-15 15:00,lactate,9,2021-05-15 17:00\n"
    events += "1,2021-05-14 15:00,lactate,1,2021-05-14 17:00\n"
    assert inputs(tmp_path, events.format("Known_At")) == [("lactate", 1)]
    with pytest.raises(UserError, match="has no column known_at, but has 'known at'"):
        inputs(tmp_path, events.format("known at"))


@pytest.mark.parametrize("name", ["out_time", "Out Time", "outime"])
def test_a_near_miss_of_outtime_is_refused_unless_it_is_ignored(tmp_path, name):
    people, events = PERSON.replace("outtime", name), HEADER + "1,2021-05-15 15:00,lactate,1\n"
    with pytest.raises(UserError, match=f'set outtime = "{name.lower()}"'):
        inputs(tmp_path, events, people)
    assert inputs(tmp_path, events, people, {"ignore_columns": [name]}) == [("lactate", 1)]


def test_with_no_outtime_presence_needs_evidence(tmp_path):
    events = HEADER + "1,10,lactate,9\n2,41.9,lactate,1\n3,42,lactate,1\n4,60,lactate,1\n"
    files = {"patients.csv": "subject_id,died\n1,1\n2,0\n3,1\n4,0\n", "events.csv": events}
    build(study := own_study(tmp_path, files, {"time_unit": "hours"}), until="cohort")
    assert table(study, "tasks/m/main/cohort")["subject_id"].to_list() == [3, 4]
    assert table(study, "tasks/m/main/excluded")["reason"].str.starts_with("no outtime").all()


def leaky(folder, people=60, source=None, flag=None, **task):
    """`readmitted` is the label, and is mapped as a concept."""
    random, label = np.random.default_rng(0), np.arange(people) % 2
    patients = pl.DataFrame({"subject_id": range(people), "died": label, "readmitted": label})
    events = patients.select(
        "subject_id", time=1, concept=pl.lit("lactate"), value=random.uniform(1, 3, people)
    )
    if flag:
        events = pl.concat([events, events.filter(label == 1).with_columns(concept=pl.lit(flag))])
    files = {"patients.parquet": patients.with_columns(outtime=99), "events.parquet": events}
    mapping = {"time_unit": "hours", "patients": {"static": [] if flag else ["readmitted"]}}
    return own_study(folder, files, mapping | (source or {}), **task)


def test_an_input_that_gives_the_label_away_stops_the_run(tmp_path):
    with pytest.raises(UserError, match=r"readmitted \(last: AUROC 1.000\).*trusted_inputs"):
        build(leaky(tmp_path), only="scaling")
    with pytest.raises(UserError, match=r"autopsy \(count: AUROC 1.000\)"):
        build(leaky(tmp_path, flag="autopsy"), only="scaling")
    assert not (tmp_path / "work/tasks/m/preprocessing/scaling.json").exists()


@pytest.mark.parametrize(
    ("settings", "notes"),
    [
        ({"people": 54}, 0),  # 19 of each outcome to train on
        ({"trusted_inputs": ["readmitted"]}, 0),
        ({"cohort": "coi-paper"}, 1),
    ],
)
def test_unless_it_is_trusted_the_data_are_few_or_the_cohort_is_the_papers(
    tmp_path, settings, notes
):
    build(study := leaky(tmp_path, **settings), only="scaling")
    assert len(summary(study, "tasks/m/preprocessing/single_inputs.json").notes) == notes


@pytest.mark.parametrize(
    ("source", "choice"),
    [({}, "concept = 'readmitted'"), ({"label_only": ["readmitted"]}, "concept LIKE 'read%'")],
)
def test_a_column_that_gives_the_label_is_no_input(tmp_path, source, choice):
    query = f"SELECT stay_id, 1 - value AS label FROM events WHERE {choice}"
    study = leaky(tmp_path, source=source, label_sql=query, models=["logistic"], seeds=[1])
    build(study, only=("hourly_tensors", "models/logistic"))
    hourly = icuflow.load_hourly(study)
    assert hourly.variables == ["lactate"] and hourly.label[:2].tolist() == [1, 0]
    people = pl.read_parquet(tmp_path / "patients.parquet").drop("readmitted", "died")
    people.write_parquet(tmp_path / "patients.parquet")
    model = icuflow.load_model(tmp_path / "work/tasks/m/models/logistic")
    assert model.predict("table", tmp_path).predictions.height == 60


@pytest.mark.parametrize(
    ("source", "task", "message"),
    [
        ({}, {"exclude_concepts": ["Readmitted"]}, "exclude_concepts.*Did you mean 'readmitted'"),
        ({}, {"concepts": ["lactat"]}, "concepts: 'lactat' is unknown. Did you mean 'lactate'"),
        ({}, {"trusted_inputs": ["readmited"]}, "trusted_inputs.*Did you mean 'readmitted'"),
        ({"label_only": ["readmited"]}, {}, "label_only.*Did you mean 'readmitted'"),
        ({"label_only": ["lactate"]}, {"concepts": ["lactate"]}, "lactate is label_only"),
        ({}, {"top": {"concepts": {"lactat": {"unit": "x"}}}}, "Did you mean 'lactate'"),
        ({"events": {"rename": {"Lac": "lactatte"}}}, {}, "Did you mean 'lactate'"),
    ],
)
def test_a_misspelt_concept_in_a_setting_is_an_error(tmp_path, source, task, message):
    with pytest.raises(UserError, match=message):
        build(leaky(tmp_path, source=source, **task), only="scaling")


def test_notes_last_from_run_to_run_with_their_remedy(tmp_path):
    study = leaky(tmp_path, flag="x", exclude_concepts=["x"], models=["logistic"], seeds=[1])
    events = pl.read_parquet(tmp_path / "events.parquet")
    absurd = events.head(30).with_columns(value=999_999.0)
    pl.concat([events, absurd]).write_parquet(tmp_path / "events.parquet")
    note = (
        "lactate (33%, mostly out of range). Check the unit, or widen the concept's `valid` range"
    )
    first, second, status = (cli(command, study).stdout for command in ("run", "run", "status"))
    assert note in first and note in second and "\n0 built" in second and note in status
    report = (tmp_path / "work/tasks/m/report.html").read_text()
    assert note[:50] in report and 'id="ledger-main"' in report


def test_what_was_known_on_arrival_is_an_input_in_the_first_step(tmp_path):
    times = [datetime(2021, 5, 13, hour) for hour in (9, 11, 15)]
    events = pl.DataFrame({"time": times, "value": [7, 5, 2]}).with_columns(
        subject_id=1, concept=pl.lit("lactate")
    )
    top = {"concepts": {"lactate": {"aggregate": "last"}}}
    study = own_study(tmp_path, {"patients.csv": PERSON, "events.parquet": events}, None, top)
    build(study, only=("hourly", "graphs"))
    assert table(study, "tasks/m/main/hourly").drop_nulls()["hour", "lactate"].rows() == [(0, 2)]
    assert table(study, "tasks/m/main/graphs")["elapsed", "values"].rows() == [([0, 0], [5, 2])]
    assert table(study, "tasks/m/main/left_out")["in_the_day_before"].to_list() == [1]
