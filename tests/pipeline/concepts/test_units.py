"""Stated units are converted, and values that cannot be in the assumed unit stop the run."""

import numpy as np
import polars as pl
import pytest

from icuflow.errors import UserError
from icuflow.pipeline.concepts.units import conversion_from, conversions, doubt_about
from icuflow.synthetic.simulation import dictionary
from tests.pipeline.sources.test_own_table import own_study
from tests.studies import build, summary, table, write_study

CONCEPTS = {name: concept.model_dump() for name, concept in dictionary().items()}


def read(folder, values, source=None, units=None, top=None):
    """`values` are by concept, and all of one woman of 60."""
    rows = pl.DataFrame(
        [(name, float(value)) for name in values for value in values[name]],
        ["concept", "value"],
        orient="row",
    ).with_columns(
        subject_id=1, time=pl.int_range(pl.len()), **({"unit": pl.Series(units)} if units else {})
    )
    files = {"patients.csv": "subject_id,age,sex\n1,60,f\n", "events.parquet": rows}
    study = own_study(folder, files, {"time_unit": "hours", **(source or {})}, top)
    build(study, until="sources")
    found = table(study, "sources/main/events").group_by("concept").agg("value")
    return dict(found.rows()), summary(study, "sources/main/events.parquet").notes


@pytest.mark.parametrize(
    ("concept", "value", "spellings", "ours"),
    [
        ("creatinine", 88.4, ["umol/L", "µmol/l", "μmol/L", "mcmol/L", "micromol per litre"], 1),
        ("glucose", 5.551, ["mmol/L", "MMOL/L"], 100),
        ("bun", 7.14, ["mmol/l"], 20),
        ("bilirubin", 17.104, ["umol/L"], 1),
        ("hemoglobin", 120, ["g/L"], 12),
        ("po2", 13.3322, ["kPa"], 100),
        ("temperature", 98.6, ["°F", "degF", "F", "[degF]", "Fahrenheit"], 37),
        ("weight", 220.462, ["lb", "lbs", "[lb_av]"], 100),
        ("height", 70, ["in", "inches"], 177.8),
        ("spo2", 0.97, ["fraction"], 97),
        ("hematocrit", 0.4, ["L/L"], 40),
        ("wbc", 9, ["10^9/L", "x10⁹/L", "10*3/uL", "K/uL", "G/L"], 9),
        ("platelets", 250_000, ["/mm3", "cells/µL"], 250),
        ("troponin_t", 14, ["ng/L"], 0.014),
        ("heart_rate", 80, ["bpm", "beats/min"], 80),
        ("systolic_cuff", 120, ["mm Hg", "mm[Hg]"], 120),
        ("egfr", 60, ["mL/min/1.73m2", "ml/min"], 60),
    ],
)
def test_usual_spellings(concept, value, spellings, ours):
    for unit in spellings:
        converted = conversion_from(unit, CONCEPTS[concept]).to_ours(value)
        assert converted == pytest.approx(ours, rel=1e-4), unit


def test_creatinine_in_si_units_stops_the_run_with_a_line_that_mends_it(tmp_path):
    with pytest.raises(UserError, match=r'\[sources.main\]: units = { creatinine = "µmol/L" }'):
        read(tmp_path, {"creatinine": [60]})
    found, notes = read(tmp_path, {"creatinine": [60]}, {"units": {"creatinine": "µmol/L"}})
    assert found["egfr"] == [pytest.approx(99.7, abs=0.05)] and not notes


def test_mixed_units_are_converted_row_by_row_or_refused(tmp_path):
    values = {"creatinine": [1.0] * 20 + [88.4] * 6}
    with pytest.raises(UserError, match=r"creatinine: 23% of the values .* look like µmol/L"):
        read(tmp_path, values)
    units = ["mg/dl"] * 20 + ["umol/L"] * 5 + [None]
    found, _ = read(tmp_path, values, {"units": {"creatinine": "umol/L"}}, units)
    assert found["creatinine"] == [1] * 26


@pytest.mark.parametrize(
    ("concept", "values", "unit"),
    [
        ("glucose", [5.1, 6.3, 9.8], "mmol/L"),
        ("spo2", [0.97, 0.93, 1], "fraction"),
        ("fio2", [0.21, 0.4], "fraction"),
        ("temperature", [98.6, 101], "°F"),
        ("po2", [11, 13.3, 9], "kPa"),
        ("albumin", [35, 28], "g/L"),
        ("calcium", [2.1, 2.3], "mmol/L"),
        ("height", [1.7, 1.62], "m"),
        ("weight", np.linspace(110, 260, 40), "lb"),
    ],
)
def test_the_likely_unit_is_named(tmp_path, concept, values, unit):
    with pytest.raises(UserError, match=f'{concept} = "{unit}"'):
        read(tmp_path, {concept: values})


def test_a_truly_sick_cohort_is_not_stopped(tmp_path):
    random = np.random.default_rng(0)
    typical = {"creatinine": 10, "bun": 90, "phosphate": 6.5, "hemoglobin": 7, "bilirubin": 18}
    typical |= {"glucose": 550, "lactate": 7, "weight": 125, "platelets": 15, "troponin_t": 2}
    values = {name: x * random.lognormal(0, 0.25, 200) for name, x in typical.items()}
    found, _ = read(tmp_path, values)
    assert all(len(found[name]) == 200 for name in typical)


def test_an_ambiguous_lab_stops_the_run_only_beside_another_in_si_units(tmp_path):
    values = {"bilirubin": np.linspace(5, 20, 30)}
    _, [note] = read(tmp_path, values)
    assert "bilirubin: the values are unusual in mg/dL, and usual in µmol/L" in note
    with pytest.raises(UserError, match='creatinine = "umol/L", bilirubin = "µmol/L"'):
        read(tmp_path, values | {"creatinine": [70]}, {"units": {"creatinine": "umol/L"}})


@pytest.mark.parametrize("name", [name for name in CONCEPTS if CONCEPTS[name]["usual"]])
def test_typical_values_pass_in_our_unit_and_are_doubted_in_a_distant_one(name):
    concept = CONCEPTS[name]
    ours, counts = concept["usual"][1] * np.array([0.97, 1, 1.03]), np.array([10, 10, 10])
    assert doubt_about(concept, ours, counts) is None
    for unit, conversion in conversions(concept).items():
        if not 0.45 < conversion.factor < 2.1 or conversion.zero:
            assert doubt_about(concept, ours * conversion.factor + conversion.zero, counts), unit


@pytest.mark.parametrize(
    ("values", "source", "units", "message"),
    [
        ({"creatinine": [1]}, {}, ["MICU"], "creatinine is given in 'MICU'.*ignore_columns"),
        ({"grip": [30, 66]}, {}, ["kg", "lb"], "grip comes in 2 units"),
        ({"creatinine": [1]}, {"units": {"creatinin": "mg/dL"}}, None, "Did you mean 'creatinine'"),
    ],
)
def test_mistakes_are_named(tmp_path, values, source, units, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, values, source, units)


def test_a_study_can_add_a_unit_ignore_a_column_or_keep_its_own_unit(tmp_path):
    top = {"concepts": {"creatinine": {"other_units": {"mg%": 1}}}}
    assert read(tmp_path, {"creatinine": [2]}, None, ["mg%"], top)[0]["creatinine"] == [2]
    ignoring = {"ignore_columns": ["Unit"]}
    assert read(tmp_path, {"creatinine": [2]}, ignoring, ["MICU"])[0]["creatinine"] == [2]
    top = {"concepts": {"creatinine": {"unit": "umol/L", "valid": {"min": 9, "max": 5000}}}}
    assert read(tmp_path, {"creatinine": [60]}, top=top)[0] == {"creatinine": [60]}  # and no eGFR


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name"),
    [("mimic-iv", "mimic-iv-demo"), ("eicu", "eicu-demo"), ("challenge-2012", "challenge-2012")],
)
def test_real_values_would_not_stop_a_run_as_a_table(tmp_path, real_data, kind, name):
    build(study := write_study(tmp_path, {kind: real_data / name}), only="events")
    counts = table(study, "sources/main/events").group_by("concept", "value").len().sort("value")
    doubts = {
        concept: doubt_about(CONCEPTS[concept], rows["value"].to_numpy(), rows["len"].to_numpy())
        for (concept,), rows in counts.group_by("concept")
        if CONCEPTS[concept]["usual"]
    }
    assert len(doubts) > 30 and not [name for name, x in doubts.items() if x and x.is_certain]
