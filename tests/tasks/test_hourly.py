"""Hand-worked stays for the tasks that predict at every hour."""

import polars as pl
import pytest

from icuflow.errors import UserError
from tests.clinic import clinic_study
from tests.handmade import CREATININE, HEART_RATE, Eicu, Mimic
from tests.studies import build, table

ONSET = {"kind": "onset", "concept": "creatinine", "at_least": 3, "horizon_hours": 2}


def labels(study):
    """By person: the first hour, and each hour's label from there."""
    build(study, until="cohort")
    rows = table(study, "tasks/m/main/examples").sort("stay_id", "hour")
    return {
        person: (part[0, "hour"], "".join(map(str, part["label"])))
        for (person,), part in rows.group_by("subject_id")
    }


@pytest.fixture
def mimic(tmp_path):
    mimic = Mimic(tmp_path)
    for person in (1, 2, 3, 4):
        mimic.person(person, leaves=12.5)
    mimic.person(5, leaves=9.5, dies=9.5, end=9.5)
    mimic.person(6, leaves=5)
    mimic.lab(1, 10, CREATININE, 3, stored=12)  # its draw counts, not its filing
    mimic.lab(2, 10, CREATININE, 2.9)
    mimic.lab(3, 6, CREATININE, 4)
    mimic.lab(4, 13, CREATININE, 4)  # on the ward
    return mimic


def test_hours_end_before_the_onset_and_leaving_or_dying_is_no_event(mimic):
    study = mimic.study(**ONSET)
    assert labels(study) == {1: (6, "0011"), 2: (6, "0" * 7), 4: (6, "0" * 7), 5: (6, "0000")}
    reasons = dict(table(study, "tasks/m/main/excluded")["stay_id", "reason"].rows())
    assert reasons == {3: "had the event by hour 6", 6: "not in the unit at hour 6 (from_hour)"}
    assert set(table(study, "tasks/m/main/examples")["weight"]) == {1}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"gap_hours": 1}, (6, "011")),
        ({"from_hour": 2, "every_hours": 3}, (2, "001")),
        ({"after_onset_hours": 2}, (6, "001111")),
        ({"until_hour": 8}, (6, "001")),
        ({"horizon_hours": 3.5}, (6, "0111")),
    ],
)
def test_the_hours_that_are_asked_about(mimic, settings, expected):
    assert labels(mimic.study(**ONSET | settings))[1] == expected


def test_a_bound_from_above(mimic):
    found = labels(mimic.study(kind="onset", concept="creatinine", below=3, horizon_hours=2))
    assert (found[1], found[2]) == ((6, "0" * 7), (6, "0011"))


def test_an_open_record_is_censored_and_the_rest_stand_for_it(tmp_path):
    mimic = Mimic(tmp_path)
    mimic.person(1, leaves=None, end=None, flag="")
    mimic.chart(1, 9, HEART_RATE, 80)
    mimic.person(2, leaves=20)
    mimic.lab(2, 7.5, CREATININE, 5)
    study = mimic.study(**ONSET)
    assert labels(study) == {1: (6, "00"), 2: (6, "11")}
    # Six hours were asked about. One was lost at once, and one an hour on, when three were left.
    weights = table(study, "tasks/m/main/examples")["weight"]
    assert (weights / weights.min()).to_list() == pytest.approx([4 / 3, 4 / 3, 4 / 3, 1])


def test_aki_begins_when_creatinine_has_risen(tmp_path):
    mimic = Mimic(tmp_path)
    for person, later in ((1, 1.3), (2, 1.2), (3, 2.0)):
        mimic.person(person, leaves=16)
        mimic.lab(person, 1, CREATININE, 1.0)
        mimic.lab(person, 14, CREATININE, later)
    rising, steady = (6, "00111111"), (6, "0" * 10)
    assert labels(mimic.study(kind="aki")) == {1: rising, 2: steady, 3: rising}
    assert labels(mimic.study(kind="aki", at_least=2)) == {1: steady, 2: steady, 3: rising}


def test_a_value_that_was_corrected_is_no_onset(tmp_path):
    eicu = Eicu(tmp_path)
    eicu.stay(1, unitdischargeoffset=720)
    eicu.lab(1, 540, "creatinine", 9.0)
    eicu.lab(1, 540, "creatinine", 0.9, revised=600)
    assert [*labels(eicu.study(**ONSET)).values()] == [(6, "0" * 6)]


def test_death_within_the_horizon_counts_on_the_ward_too(tmp_path):
    mimic = Mimic(tmp_path)
    mimic.person(1, leaves=10, dies=10, end=10)
    mimic.person(2, leaves=10, dies=12, end=12)
    mimic.person(3, leaves=10, end=11)
    hourly = {"every_hours": 1, "horizon_hours": 3}
    assert labels(mimic.study(**hourly)) == {1: (6, "0111"), 2: (6, "0001"), 3: (6, "0000")}
    assert labels(mimic.study(**hourly, outcome="icu"))[2] == (6, "0000")


def test_the_hours_left_end_at_death_too_and_an_open_stay_counts_only_past_the_cap(tmp_path):
    mimic = Mimic(tmp_path)
    mimic.person(1, leaves=12.5)
    mimic.person(2, leaves=12, dies=7.5, end=7.5)
    mimic.person(3, leaves=None, end=None, flag="")
    mimic.chart(3, 11, HEART_RATE, 80)
    build(study := mimic.study(kind="length-of-stay", horizon_hours=4, every_hours=2), "cohort")
    assert table(study, "tasks/m/main/examples")["stay_id", "hour", "number"].rows() == [
        *((1, 6, 4), (1, 8, 4), (1, 10, 2.5), (1, 12, 0.5), (2, 6, 1.5), (3, 6, 4)),
    ]


def test_a_value_belongs_to_the_hour_in_which_it_became_known(mimic):
    for hour, rate in ((-1, 60), (1, 80), (1.01, 100), (3, 90)):
        mimic.chart(2, hour, HEART_RATE, rate)
    mimic.lab(2, 1, CREATININE, 1, stored=3.5)
    build(study := mimic.study(**ONSET, concepts=["heart_rate", "creatinine"]), only="main/hourly")
    rows = table(study, "tasks/m/main/hourly").filter(pl.col("hour") <= 4, stay_id=2)
    assert rows["heart_rate", "creatinine"].rows() == [
        (70, None),
        (100, None),
        (90, None),
        (None, 1),
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "onset", "concept": "lactate"}, "either at_least or below"),
        ({"kind": "onset", "concept": "lactat", "at_least": 1}, "lactat"),
        ({"kind": "aki", "from_hour": 9, "until_hour": 8}, "from_hour is after until_hour"),
        ({"kind": "aki", "test_share": 0}, "or 0 with an `external` source"),
        ({"kind": "sepsis"}, "no record that would show sepsis"),
    ],
)
def test_what_cannot_be_asked_is_refused(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        build(clinic_study(tmp_path, **settings), until="cohort")
