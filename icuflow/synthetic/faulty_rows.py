"""Rows that the full databases hold and their demos mostly lack. None may reach a model's inputs.

Each is a changed copy of some ordinary rows.
"""

from typing import Any

import polars as pl

Tables = dict[str, pl.DataFrame]
_STRANGERS = 5_000_000
"""Added to ids, it makes people who are no part of the ordinary rows."""


def _add(tables: Tables, name: str, which: pl.Expr, **changes: Any) -> None:
    columns = {
        column: change if isinstance(change, pl.Expr) else pl.lit(change)
        for column, change in changes.items()
    }
    copies = tables[name].filter(which).with_columns(**columns)
    tables[name] = pl.concat([tables[name], copies], how="diagonal_relaxed")


def _some(concept: str) -> pl.Expr:
    return (pl.col("concept") == concept) & pl.col("chance").is_between(0.5, 0.52)


def add_to_mimic(tables: Tables) -> None:
    charted, labs, person = "icu/chartevents", "hosp/labevents", pl.col("subject_id")
    _add(tables, charted, _some("heart_rate"), valuenum=pl.col("stay") % 2 * 10_000_000)
    _add(tables, charted, _some("spo2"), charttime=pl.col("charttime").dt.offset_by("1y"))
    _add(tables, charted, _some("spo2"), itemid="226253", valuenum=85)  # an alarm's limit
    _add(tables, charted, _some("respiratory_rate"), itemid="224688")  # the ventilator's setting
    _add(tables, charted, _some("fio2"), valuenum=4)  # a flow in litres
    _add(tables, charted, _some("mean_cuff"), subject_id=person + 2 * _STRANGERS)  # as in 3.0
    _add(tables, labs, _some("sodium"), storetime=None, valuenum=120)
    _add(tables, labs, _some("potassium"), valuenum=None, value="___")
    _add(tables, labs, _some("creatinine"), itemid="51081", valuenum=60)  # urine, labelled serum
    _add(tables, labs, _some("po2"), specimen_id=-1 - pl.col("specimen_id"), valuenum=40)
    _add(tables, labs, pl.col("specimen_id") < 0, itemid="52033", value="VEN.", valuenum=None)
    volumes = "icu/outputevents"
    _add(tables, volumes, _some("urine"), itemid="227488", value="3000")  # irrigant in
    _add(tables, volumes, pl.col("itemid") == "227488", itemid="227489")  # and out
    _add(tables, volumes, _some("urine"), itemid="227510")  # tube-feed residual

    # A donor's account, which ends before it starts, and a stay that does.
    ended, stranger = pl.col("dischtime"), {"subject_id": person + _STRANGERS}
    donors = {"hadm_id": pl.col("hadm_id") + 2 * _STRANGERS, "admittime": ended.dt.offset_by("2h")}
    _add(tables, "hosp/admissions", pl.col("dies") & (person % 3 == 0), **donors)
    is_first = (pl.col("visit") == 0) & (person % 50 == 1)
    _add(tables, "hosp/patients", is_first, **stranger, dod=pl.date(2100, 1, 1))
    stranger["hadm_id"] = pl.col("hadm_id") + 3 * _STRANGERS
    _add(tables, "hosp/admissions", is_first, **stranger)
    stranger |= {"stay_id": pl.col("stay_id") + _STRANGERS, "outtime": pl.col("admittime")}
    _add(tables, "icu/icustays", is_first, **stranger)


def add_to_eicu(tables: Tables) -> None:
    drawn, result = pl.col("labresultoffset"), pl.col("labresult")
    for concept, look_alike in [
        ("creatinine", "urinary creatinine"),
        ("glucose", "glucose - CSF"),
        ("bicarbonate", "Total CO2"),
    ]:
        _add(tables, "lab", _some(concept), labname=look_alike)
    spoilt = {"labresultoffset": drawn + 1, "labresult": None, "labresulttext": "hemolyzed"}
    _add(tables, "lab", _some("troponin_t"), **spoilt)
    for factor in (1, 1.1):  # two revisions in one minute that disagree, filed before the draw
        is_ordinary = _some("bun") & (drawn == pl.col("minute"))
        late = {"labresultoffset": drawn + 2, "labresultrevisedoffset": drawn - 5}
        _add(tables, "lab", is_ordinary, **late, labresult=result * factor)
    _add(tables, "lab", _some("sodium"), labname="FiO2", labresult=10_000)
    again = {"nursingchartcelltypevalname": "Temperature (F)", "nursingchartvalue": "98.6"}
    _add(tables, "nurseCharting", _some("temperature"), **again)
    access = "renal|dialysis|arteriovenous shunt for renal dialysis"
    _add(tables, "treatment", pl.col("chance") < 0.5, treatmentstring=access)
    _add(tables, "medication", pl.col("chance") < 0.1, drugordercancelled="Yes")

    stay, person = pl.col("patientunitstayid"), pl.col("person")
    step_down = {
        "hospitaladmitoffset": pl.col("hospitaladmitoffset") - pl.col("minutes"),
        "unitstaytype": "stepdown/other",
    }
    _add(tables, "patient", person % 9 == 0, patientunitstayid=stay - 100_000, **step_down)
    strangers: list[dict[str, Any]] = [
        {"unitdischargeoffset": 0, "hospitaladmitoffset": 30},
        {"unitdischargestatus": "Expired", "hospitaldischargestatus": "Alive"},
        {"hospitaldischargeoffset": 600},
        {"age": "15", "gender": None},
    ]
    for number, changes in enumerate(strangers, start=1):
        ids = ("patientunitstayid", "patienthealthsystemstayid")
        renumbered = {name: pl.col(name) + number * _STRANGERS for name in ids}
        renumbered["uniquepid"] = pl.format("{}-{}", 100 + number, "stay")
        _add(tables, "patient", (person % 40 == 1) & (stay < _STRANGERS), **renumbered, **changes)
