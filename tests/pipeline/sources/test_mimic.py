import polars as pl
import pytest

from icuflow.errors import UserError
from tests.handmade import CREATININE, HEART_RATE, Mimic
from tests.studies import build, edit_raw, small_study, summary, table
from tests.timelines import measured


@pytest.fixture
def mimic(tmp_path):
    source = Mimic(tmp_path)
    source.person(1)
    return source


def hourly(source, concept, **task):
    study = source.study(**task)
    build(study, only="main/hourly")
    return dict(table(study, "tasks/m/main/hourly").drop_nulls(concept)["hour", concept].rows())


def test_hours_run_from_admission_and_the_last_instant_is_in_hour_47(mimic):
    second = 1 / 3600
    for hours, value in [
        (-6 - second, 10),
        (-6, 50),
        (0, 60),
        (1 - second, 70),
        (1, 80),
        (48, 90),
        (48.01, 99),
    ]:
        mimic.chart(1, hours, HEART_RATE, value)
    assert hourly(mimic, "heart_rate") == {0: 60, 1: 80, 47: 90}
    assert hourly(mimic, "heart_rate", look_back_hours=0)[0] == 65


def test_a_lab_counts_at_its_draw_but_only_once_stored(mimic):
    mimic.lab(1, 2, CREATININE, 1.0, stored=48)
    mimic.lab(1, 47, CREATININE, 2.0, stored=49)
    mimic.lab(1, 5, CREATININE, 3.0, stored=None)
    assert hourly(mimic, "creatinine") == {2: 1.0}


def test_either_temperature_scale_under_either_item(mimic):
    for hour, (item, value) in enumerate(
        [(223762, 98.6), (223761, 98.6), (223761, 37), (223762, 37)]
    ):
        mimic.chart(1, hour, item, value)
    assert hourly(mimic, "temperature") == dict.fromkeys(range(4), 37.0)


def test_fio2_as_fraction_or_percent_but_not_as_flow(mimic):
    for hour, value in enumerate([0.4, 40, 4]):
        mimic.chart(1, hour, 223835, value)
    assert hourly(mimic, "fio2") == {0: 40, 1: 40}


def test_a_result_past_the_assays_limit_is_that_limit(mimic):
    mimic.lab(1, 1, 51003, "___", comments="<0.01.  CTROPNT > 0.10 NG/ML SUGGESTS ACUTE MI.")
    mimic.lab(1, 2, 51003, 0.4, comments="<0.01 the day before")
    mimic.lab(1, 3, 51003, ">25")
    mimic.lab(1, 4, 51003, "___", comments="UNABLE TO REPORT. CTROPNT > 0.10 NG/ML")
    mimic.lab(1, 1, 50931, "", comments="GREATER THAN 1,000.  VERIFIED.")
    assert hourly(mimic, "troponin_t") == {1: 0.01, 2: 0.4, 3: 25}
    assert hourly(mimic, "glucose") == {1: 1000}


def test_a_death_before_a_live_discharge_is_an_unknown_outcome(mimic):
    days = ["2144-01-05", "2150-03-04", "2150-03-09", "2150-03-31", "2150-04-01"]
    for person, day in enumerate(days, start=2):  # each leaves hospital on 2150-03-09
        mimic.person(person)
        mimic.rows["patients"][-1]["dod"] = day
    build(study := mimic.study(), until="sources")
    assert table(study, "sources/main/stays")["died_in_hospital", "died_in_30_days"].rows() == [
        *[(False, False), (False, None), (None, None)],
        *[(False, True), (False, True), (False, False)],
    ]
    assert (
        table(study, "sources/main/patients")["died_at"].is_null().to_list()
        == [True] * 3 + [False] * 3
    )


def test_gcs_needs_all_parts_and_is_not_15_when_intubated(mimic):
    mimic.chart(1, 1, 220739, 2)
    mimic.chart(1, 1, 223900, 1, "No Response-ETT")
    mimic.chart(1, 1, 223901, 4)
    mimic.chart(1, 2, 223900, 1, "No Response")
    assert hourly(mimic, "gcs_total", concepts=["gcs_total"]) == {1: 7}
    assert hourly(mimic, "intubated") == {1: 1, 2: 0}


def test_a_gas_known_to_be_venous_by_the_prediction_time_is_not_arterial(mimic):
    gases = [
        ("ART.", 0),
        ("VEN.", 1),
        ("MIX.", 2.1),
        ("CENTRAL VENOUS.", 48),
        ("VEN.", 48.1),
        (None, 5),
    ]
    for hour, (kind, typed) in enumerate(gases):
        if kind:
            mimic.lab(1, hour, 52033, kind, stored=typed, specimen_id=hour)
        mimic.lab(1, hour, 50821, 90, specimen_id=hour)
        mimic.lab(1, hour, 50820, 7.3, specimen_id=hour)
    assert list(hourly(mimic, "po2")) == list(hourly(mimic, "ph")) == [0, 4, 5]


def test_age_and_period_move_with_the_stay(mimic):
    mimic.person(2, age=60, period="2008 - 2010", year=2160)
    mimic.person(3, age=60, period="2008 - 2010", year=2151)
    mimic.person(4, age=60, period="2020 - 2022", year=2152)
    study = mimic.study()
    build(study, only="stays")
    assert table(study, "sources/main/stays")["age", "group"].rows()[1:] == [
        (70, "2017 - 2019"),
        (61, "2008 - 2010"),
        (62, "2020 - 2022"),
    ]


@pytest.mark.parametrize(("label", "fluid"), [("Ketones", "Blood"), ("Creatinine", "Urine")])
def test_an_item_that_changed_its_meaning_stops_the_run(mimic, label, fluid):
    mimic.add("d_labitems", itemid=CREATININE, label=label, fluid=fluid)
    with pytest.raises(UserError, match=r"d_labitems gives item 50912 .* creatinine"):
        build(mimic.study(), until="sources")


def test_a_study_can_add_a_concept_and_change_one(mimic):
    mimic.chart(1, 1, 220339, 8)
    mimic.chart(1, 1.5, 220339, 5)
    mimic.chart(1, 1, HEART_RATE, 150)
    peep = {"kind": "vital", "unit": "cmH2O", "valid": {"min": 0, "max": 40}, "aggregate": "last"}
    concepts = {
        "peep": peep | {"mimic-iv": [{"table": "chartevents", "item": 220339}]},
        "heart_rate": {"valid": {"min": 20, "below": 150}},
    }
    assert hourly(mimic, "peep", top={"concepts": concepts}) == {1: 5}
    assert hourly(mimic, "heart_rate", top={"concepts": concepts}) == {}


def test_only_the_tables_of_the_chosen_concepts_are_required(mimic):
    mimic.lab(1, 2, CREATININE, 1.0)
    study = mimic.study(concepts=["creatinine"])
    for name in ("chartevents", "outputevents", "d_items"):
        (study.parent / "raw" / f"{name}.csv").unlink()
    build(study, until="sources")
    assert measured(table(study, "sources/main/events"))["value"].to_list() == [1.0]
    study.write_text(study.read_text().replace('"creatinine"', '"urine"'))
    with pytest.raises(UserError, match=r"no outputevents\.csv\.gz.* It holds urine"):
        build(study, only="staged/outputevents")


def test_a_recognised_release_has_its_row_counts_checked(mimic):
    for subject_id in range(2, 101):
        mimic.person(subject_id)
    study = mimic.study()
    build(study, only="row_counts")
    check, *_ = summary(study, "sources/main/row_counts.parquet").checks
    assert not check.passed
    assert "demo 2.2" in check.detail and "icustays has 100 rows, not 140" in check.detail


def test_events_are_the_same_in_many_parts_and_any_row_order(tmp_path, synthetic, monkeypatch):
    whole = small_study(tmp_path / "whole", synthetic, external=True)
    build(whole, until="sources")
    parts = small_study(tmp_path / "parts", synthetic, {"threads": 1}, external=True)
    for path in parts.parent.rglob("*.csv.gz"):
        edit_raw(path, pl.DataFrame.reverse)
    monkeypatch.setattr("icuflow.pipeline.shards._ROWS_PER_GB", 2000)
    monkeypatch.setattr("icuflow.pipeline.shards._ROWS_SORTED_AT_ONCE", 100)
    build(parts, until="sources")
    for name in ("sources/main/events", "sources/other/events"):
        assert table(parts, name).sort(pl.all()).equals(table(whole, name).sort(pl.all()))
        assert summary(parts, f"{name}.parquet") == summary(whole, f"{name}.parquet")
