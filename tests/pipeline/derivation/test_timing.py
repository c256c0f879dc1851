"""When scores change, and what they say of when things were so."""

import pytest

from tests.handmade import CREATININE, HEART_RATE, Eicu, Mimic, at
from tests.studies import build
from tests.timelines import changes

PLATELETS, PO2, FIO2 = 51265, 50821, 223835


def built(source):
    study = source.study()
    build(study, only=("main/events",))
    return study


def test_a_score_changes_when_a_part_is_filed_and_when_it_lapses(tmp_path):
    mimic = Mimic(tmp_path)
    mimic.person(1)
    mimic.lab(1, 2, PLATELETS, 40, stored=5)
    mimic.lab(1, 10, PLATELETS, 120, stored=11)
    mimic.chart(1, 1, FIO2, 50)
    mimic.lab(1, 3, PO2, 175, stored=6)
    mimic.chart(1, 4, FIO2, 100)  # after the draw
    mimic.lab(1, 9, PO2, 80)  # its FiO2 is five hours old
    mimic.chart(1, 1, HEART_RATE, 135)
    study = built(mimic)
    assert changes(study, "pf_ratio") == [(3, 6, 350)]
    assert changes(study, "sofa_coagulation") == [(0, 0, 0), (2, 5, 3), (26, 26, 1), (34, 34, 0)]
    assert changes(study, "sofa")[:4] == [(0, 0, 0), (2, 5, 3), (3, 6, 4), (26, 26, 2)]
    assert changes(study, "news2") == [(1, 1, 5), (8, 8, 3), (13, 13, None)]
    # Age, pulse, and an admission that is not known to be surgical.
    assert changes(study, "saps2") == [(24, 24, 12 + 4 + 6)]


def test_kdigo_compares_with_two_days_and_with_a_week(tmp_path):
    mimic = Mimic(tmp_path)
    for id, (before, value) in enumerate([(48, 1.3), (49, 1.3), (168, 1.5), (169, 1.5)], start=1):
        mimic.person(id)
        mimic.lab(id, 10 - before, CREATININE, 1.0)
        mimic.lab(id, 10, CREATININE, value, stored=12)
    study = built(mimic)
    found = [[x for x in changes(study, "aki_stage", id) if x[2]][:1] for id in (1, 2, 3, 4)]
    assert found == [[(10, 12, 1)], [], [(10, 12, 1)], []]


@pytest.mark.parametrize(
    ("culture", "antibiotic", "low_platelets", "onset"),
    [
        (5, 20, 10, (10, 20)),  # suspicion dates from the culture, but is known at the antibiotic
        (5, 77, 10, (10, 77)),
        (5, 78, 10, None),
        (29, 5, 10, (10, 29)),
        (30, 5, 10, None),
        (5, 6, 29, (29, 30)),
        (5, 6, 31, None),
        (58, 59, 10, (58, 59)),
        (59, 60, 10, None),
    ],
)
def test_sepsis_needs_suspicion_and_a_rise_in_sofa(
    tmp_path, culture, antibiotic, low_platelets, onset
):
    mimic = Mimic(tmp_path)
    mimic.person(1)
    mimic.lab(1, low_platelets, PLATELETS, 90, stored=low_platelets + 1)
    for hours, specimen in [(culture, "BLOOD CULTURE"), (antibiotic, "MRSA SCREEN")]:
        mimic.add("microbiologyevents", subject_id=1, charttime=at(hours), spec_type_desc=specimen)
    mimic.add("prescriptions", subject_id=1, starttime=at(antibiotic), drug="Ertapenem Sodium")
    assert changes(built(mimic), "sepsis") == [(0, 0, 0), *([(*onset, 1)] if onset else [])]


def test_in_eicu_antibiotics_alone_are_suspicion_and_a_revised_result_counts_until_then(tmp_path):
    eicu = Eicu(tmp_path)
    eicu.stay(1)
    eicu.lab(1, 60, "platelets x 1000", 90, revised=120)
    eicu.lab(1, 60, "platelets x 1000", 190, revised=300)
    order = {"drugorderoffset": 240, "drugstartoffset": 180, "drughiclseqno": 4042}
    eicu.add("medication", patientunitstayid=1, **order)
    study = built(eicu)
    assert changes(study, "sofa") == [(0, 0, 0), (1, 2, 2), (1, 5, 0)]
    assert changes(study, "sepsis") == [(0, 0, 0), (3, 4, 1), (5, 5, 0)]


def test_diseases_come_from_earlier_admissions_only(tmp_path):
    mimic = Mimic(tmp_path)
    mimic.person(1)
    mimic.stay(1, stay_id=2, year=2151)
    # An infarction 1, diabetes with a complication 2, and cancer that has spread 6.
    for code in ("I214", "E119", "E1122", "C509", "C787"):
        mimic.add("diagnoses_icd", subject_id=1, hadm_id=1, icd_code=code, icd_version=10)
    mimic.add("diagnoses_icd", subject_id=1, hadm_id=2, icd_code="B20", icd_version=10)
    study = built(mimic)
    assert changes(study, "charlson", 1) == [] and changes(study, "charlson", 2) == [(0, 0, 9)]
    assert [changes(study, "saps2", id)[0][2] for id in (1, 2)] == [12 + 6, 12 + 6 + 9]
