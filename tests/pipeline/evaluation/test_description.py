"""Table one, shift and the leakage audit, on patients made by hand."""

import numpy as np
import polars as pl
import pytest

from icuflow.pipeline.evaluation.people import described
from tests.handmade import CREATININE, HEART_RATE, Eicu, Mimic
from tests.studies import build, table, write_study


def test_subgroups_are_as_recorded_by_the_prediction_time(tmp_path):
    mimic = Mimic(tmp_path)
    for person, age in enumerate([44, 45, 80], start=1):
        mimic.person(person, age=age)
    mimic.stay(1, stay_id=9, year=2151)
    races = ["HISPANIC/LATINO - CUBAN", "WHITE - BRAZILIAN", "UNABLE TO OBTAIN", "OTHER"]
    for row, race in zip(mimic.rows["admissions"], races, strict=True):
        row.update(race=race, insurance="Medicare" if row["hadm_id"] == 9 else "Private")
    build(mimic.study(), until="cohort")
    people = described(
        tmp_path / "work/tasks/m/main/cohort.parquet",
        tmp_path / "work/sources/main/demographics.parquet",
    )
    assert people["age_band", "ethnicity", "insurance"].rows() == [
        *[("18-44", "Hispanic", "Private"), ("45-64", "White", "Private"), ("80+", None, "Private")]
    ]


def test_table_one_merges_small_levels_and_shift_is_a_standardised_difference(tmp_path):
    mimic, eicu = Mimic(tmp_path / "a"), Eicu(tmp_path / "b")
    for person in range(40):
        mimic.person(person + 1)
        mimic.lab(person + 1, 1, CREATININE, 1 + person % 2)
        eicu.stay(
            person + 1,
            age=30 if person < 3 else 50 if person < 15 else 70,
            gender="Female" if person < 11 else "Male",
        )
        for minute in (10, 20) if person < 20 else ():
            eicu.lab(person + 1, minute, "creatinine", 2 + person % 2)
    sources = {source.kind: source.study().parent / "raw" for source in (mimic, eicu)}
    build(study := write_study(tmp_path, sources, concepts=["creatinine"]), only="description")
    external = table(study, "tasks/m/evaluation/table_one").filter(source="other")
    assert external.filter(attribute="sex")["people"].to_list() == [11, 29]
    assert external.filter(attribute="age_band")["level", "people"].rows() == [
        ("18-44 or 45-64", 15),
        ("65-79", 25),
    ]
    [row] = table(study, "tasks/m/evaluation/concepts").filter(source="other").to_dicts()
    pooled = np.sqrt((0.25 * 40 / 39 + 0.25 * 20 / 19) / 2)
    assert [row[k] for k in ("coverage", "median_count", "shift")] == pytest.approx(
        [0.5, 2, 1 / pooled]
    )


def test_the_audit_finds_a_record_that_ends_with_death(tmp_path):
    """Values are noise. A third die early, and their records stop then."""
    mimic, random = Mimic(tmp_path), np.random.default_rng(0)
    for person in range(1, 451):
        dies = [20, 90 if person % 4 == 0 else None, None][person % 3]
        mimic.person(person, dies=dies, leaves=21 if dies == 20 else 100)
        for hours in (1, 19 if dies == 20 else 40 + 8 * random.random()):
            mimic.chart(person, round(hours * 60) / 60, HEART_RATE, 80 + 10 * random.random())
    build(study := mimic.study(concepts=["heart_rate"]), only="leakage")
    audit = table(study, "tasks/m/evaluation/leakage")
    assert audit["stays"].to_list() == [300, 300, 450, 450]
    assert audit.select(pl.col("value").gt(0.85)).to_series().to_list() == [
        False,
        False,
        True,
        True,
    ]
    assert audit["value"][:2].max() < 0.62
