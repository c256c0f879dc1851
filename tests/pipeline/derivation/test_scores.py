"""Every threshold, from either side. Each case is one otherwise healthy patient of one table."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from tests.clinic import clinic_study, save
from tests.studies import build, table

ARRIVAL = datetime(2021, 3, 1, 8, 30)
HEALTHY = {
    "heart_rate": 80,
    "systolic_cuff": 120,
    "mean_cuff": 80,
    "respiratory_rate": 16,
    "temperature": 36.6,
    "spo2": 98,
    "gcs_total": 15,
    "po2": 100,
    "fio2": 21,
    "pco2": 40,
    "platelets": 200,
    "bilirubin": 0.5,
    "creatinine": 0.8,
    "bun": 15,
    "wbc": 8,
    "bands": 1,
    "potassium": 4,
    "sodium": 140,
    "bicarbonate": 24,
    "weight": 100,
    "urine": 2880,
    "planned_admission": 1,
    "surgical_admission": 1,
    "hours_before_icu": 10,
    "age": 20,
}
VENTILATED = {"ventilated": 1, "intubated": 0, "fio2": 100}
# By score: the concept that varies, the score at each of its values, and what else differs.
# `urine` is a day's, in equal hourly entries. A healthy patient scores 0 throughout.
CASES = {
    "sofa_respiration": [
        ("po2", {400: 0, 399: 1, 300: 1, 299: 2, 99: 2}, {"fio2": 100}),
        ("po2", {400: 0, 399: 1, 299: 2, 200: 2, 199: 3, 100: 3, 99: 4}, VENTILATED),
    ],
    "sofa_coagulation": [
        ("platelets", {150: 0, 149: 1, 100: 1, 99: 2, 50: 2, 49: 3, 20: 3, 19: 4})
    ],
    "sofa_liver": [("bilirubin", {1.1: 0, 1.2: 1, 1.9: 1, 2: 2, 5.9: 2, 6: 3, 11.9: 3, 12: 4})],
    "sofa_cardiovascular": [
        ("mean_cuff", {70: 0, 69: 1}),
        ("dobutamine", {1: 2}),
        ("dopamine", {5: 2, 5.1: 3, 15: 3, 15.1: 4}),
        ("norepinephrine", {0.1: 3, 0.11: 4}),
        ("epinephrine", {0.1: 3, 0.11: 4}),
        ("phenylephrine", {1: 0}),
    ],
    "sofa_cns": [
        ("gcs_total", {15: 0, 14: 1, 13: 1, 12: 2, 10: 2, 9: 3, 6: 3, 5: 4}),
        ("gcs_total", {3: 0}, {"intubated": 1}),
        ("gcs_total", {3: 0}, {"ventilated": 1}),
    ],
    "sofa_renal": [
        ("creatinine", {1.1: 0, 1.2: 1, 1.9: 1, 2: 2, 3.4: 2, 3.5: 3, 4.9: 3, 5: 4}),
        ("urine", {500.4: 0, 499.2: 3, 200.4: 3, 199.2: 4}),
    ],
    "sofa": [("platelets", {99: 2 + 3 + 1}, {"bilirubin": 6, "mean_cuff": 60})],
    "qsofa": [
        ("respiratory_rate", {21: 0, 22: 1}),
        ("systolic_cuff", {101: 0, 100: 1}),
        ("gcs_total", {15: 0, 14: 1}),
    ],
    "sirs": [
        ("temperature", {35.9: 1, 36: 0, 38: 0, 38.1: 1}),
        ("heart_rate", {90: 0, 91: 1}),
        ("respiratory_rate", {20: 0, 21: 1}),
        ("pco2", {32: 0, 31: 1}),
        ("wbc", {3.9: 1, 4: 0, 12: 0, 12.1: 1}),
        ("bands", {10: 0, 11: 1}),
    ],
    "news2": [
        ("heart_rate", {40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3}),
        ("systolic_cuff", {90: 3, 91: 2, 100: 2, 101: 1, 110: 1, 111: 0, 219: 0, 220: 3}),
        ("respiratory_rate", {8: 3, 9: 1, 11: 1, 12: 0, 20: 0, 21: 2, 24: 2, 25: 3}),
        ("temperature", {35: 3, 35.1: 1, 36: 1, 36.1: 0, 38: 0, 38.1: 1, 39: 1, 39.1: 2}),
        ("spo2", {91: 3, 92: 2, 93: 2, 94: 1, 95: 1, 96: 0}),
        ("gcs_total", {14: 3}),
        ("on_oxygen", {1: 2}),
        ("ventilated", {1: 2}),
    ],
    "saps2": [
        ("age", {39: 0, 40: 7, 59: 7, 60: 12, 69: 12, 70: 15, 74: 15, 75: 16, 79: 16, 80: 18}),
        ("heart_rate", {39: 11, 40: 2, 69: 2, 70: 0, 119: 0, 120: 4, 159: 4, 160: 7}),
        ("systolic_cuff", {69: 13, 70: 5, 99: 5, 100: 0, 199: 0, 200: 2}),
        ("temperature", {38.9: 0, 39: 3}),
        ("gcs_total", {5: 26, 6: 13, 8: 13, 9: 7, 10: 7, 11: 5, 13: 5, 14: 0}),
        ("po2", {99: 11, 100: 9, 199: 9, 200: 6}, VENTILATED),
        ("po2", {99: 11}, {"fio2": 100, "on_noninvasive_ventilation": 1}),
        ("po2", {99: 0}, {"fio2": 100}),
        ("urine", {499.2: 11, 500.4: 4, 999.6: 4, 1000.8: 0}),
        ("bun", {27: 0, 28: 6, 83: 6, 84: 10}),
        ("wbc", {0.9: 12, 1: 0, 19.9: 0, 20: 3}),
        ("potassium", {2.9: 3, 3: 0, 4.9: 0, 5: 3}),
        ("sodium", {124: 5, 125: 0, 144: 0, 145: 1}),
        ("bicarbonate", {14: 6, 15: 3, 19: 3, 20: 0}),
        ("bilirubin", {3.9: 0, 4: 4, 5.9: 4, 6: 9}),
        ("planned_admission", {0: 8}),
        ("surgical_admission", {0: 6}),
    ],
    "oasis": [
        ("age", {23: 0, 24: 3, 53: 3, 54: 6, 77: 6, 78: 9, 89: 9, 90: 7}),
        ("hours_before_icu", {0.1: 5, 0.17: 3, 4.9: 3, 4.95: 0, 23: 0, 24: 2, 311: 2, 311.8: 1}),
        ("heart_rate", {32: 4, 33: 0, 88: 0, 89: 1, 106: 1, 107: 3, 125: 3, 126: 6}),
        ("mean_cuff", {20: 4, 20.65: 3, 50: 3, 51: 2, 61: 2, 61.33: 0, 143: 0, 143.45: 3}),
        ("respiratory_rate", {5: 10, 6: 1, 12: 1, 13: 0, 22: 0, 23: 1, 30: 1, 31: 6, 44: 6, 45: 9}),
        ("temperature", {33.2: 3, 33.22: 4, 35.9: 4, 35.94: 2, 36.3: 2, 36.4: 0, 36.88: 0}),
        ("temperature", {36.8889: 2, 39.88: 2, 39.8889: 6}),
        ("gcs_total", {7: 10, 8: 4, 13: 4, 14: 3}),
        ("urine", {670.8: 10, 672: 5, 1426.8: 5, 1428: 1, 2542.8: 1, 2544: 0, 6896.4: 0, 6900: 8}),
        ("ventilated", {1: 9}),
        ("planned_admission", {0: 6}),
    ],
    "aki_stage": [
        ("later_creatinine", {1.09: 0, 1.1: 1, 1.59: 1, 1.6: 2, 2.39: 2, 2.4: 3}),
        ("later_creatinine", {0.59: 0, 0.6: 1}, {"creatinine": 0.4}),
        ("later_creatinine", {3.9: 1, 4: 3}, {"creatinine": 3.6}),
        ("later_creatinine", {4.2: 0}, {"creatinine": 4}),
        ("urine", {1200: 0, 1188: 2, 720: 2, 708: 3}),
        ("dry_hours", {3: 0, 4: 1, 7: 1, 8: 2, 11: 2, 12: 3}),
        ("on_dialysis", {1: 3}),
    ],
    "norepinephrine_equivalent": [
        ("dopamine", {10: 0.1}),
        ("phenylephrine", {2: 0.2}),
        ("vasopressin", {0.04: 0.1}),
        ("epinephrine", {0.1: 0.3}, {"norepinephrine": 0.2, "dobutamine": 5}),
    ],
    "shock_index": [("heart_rate", {90: 0.75})],
    "pf_ratio": [("po2", {90: 180}, {"fio2": 50})],
    "urine_rate": [("urine", {1440: 0.6})],
    "systolic_pressure": [("systolic_arterial", {95: 95})],
    "fluid_balance": [("fluid_in", {4000: 4000 - 2880 - 100}, {"other_output": 100})],
}
PATIENTS = [
    (score, {concept: value} | dict(*others), expected)
    for score, cases in CASES.items()
    for concept, points, *others in cases
    for value, expected in points.items()
]


def rows_of(values):
    """(hour, concept, value). All is measured at hour 23, and treatments start at hour 1."""
    values = HEALTHY | values
    hourly, dry = values.pop("urine") / 24, values.pop("dry_hours", 0)
    rows = [(hour, "urine", hourly * (hour <= 24 - dry)) for hour in range(1, 25)]
    rows += [(1, name, values.pop(name)) for name in ("weight", "ventilated") if name in values]
    if later := values.pop("later_creatinine", None):
        rows.append((23.5, "creatinine", later))
    return rows + [(23, name, value) for name, value in values.items() if name != "age"]


@pytest.fixture(scope="module")
def at_hour_24(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    rows = [
        (id, ARRIVAL + timedelta(hours=hour), name, float(value))
        for id, (_, values, _) in enumerate(PATIENTS)
        for hour, name, value in rows_of(values)
    ]
    events = pl.DataFrame(rows, ["subject_id", "time", "concept", "value"], orient="row")
    ages = [(HEALTHY | values)["age"] for _, values, _ in PATIENTS]
    people = {"subject_id": range(len(ages)), "age": ages, "intime": ARRIVAL, "died": False}
    save(folder / "data", events, pl.DataFrame(people))
    study = clinic_study(folder, {"units": {"norepinephrine": "ug/kg/min", "urine": "mL"}})
    build(study, only=("main/events",))
    known = table(study, "sources/main/events").filter(
        pl.col("known_at") <= ARRIVAL + timedelta(hours=24)
    )
    rows = known.sort("known_at").select(pl.col("subject_id").cast(int), "concept", "value").rows()
    return {(id, concept): value for id, concept, value in rows}


@pytest.mark.parametrize("score", CASES)
def test_each_threshold(at_hour_24, score):
    cases = [(id, *case) for id, (name, *case) in enumerate(PATIENTS) if name == score]
    found = [(values, at_hour_24.get((id, score))) for id, values, _ in cases]
    assert found == [(values, pytest.approx(expected)) for _, values, expected in cases]
