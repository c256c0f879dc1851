"""Synthetic patients as MIMIC-IV 3.1 would store them."""

from pathlib import Path

import numpy as np
import polars as pl

from icuflow.synthetic import faulty_rows, simulation, treatments
from icuflow.synthetic.kidney import simulate_clinic

_HEADERS = {
    "hosp/patients": "subject_id gender anchor_age anchor_year anchor_year_group dod",
    "hosp/admissions": """subject_id hadm_id admittime dischtime deathtime admission_type
        admit_provider_id admission_location discharge_location insurance language marital_status
        race edregtime edouttime hospital_expire_flag""",
    "hosp/labevents": """labevent_id subject_id hadm_id specimen_id itemid order_provider_id
        charttime storetime value valuenum valueuom ref_range_lower ref_range_upper flag priority
        comments""",
    "hosp/diagnoses_icd": "subject_id hadm_id seq_num icd_code icd_version",
    "hosp/procedures_icd": "subject_id hadm_id seq_num chartdate icd_code icd_version",
    "hosp/prescriptions": """subject_id hadm_id pharmacy_id poe_id poe_seq order_provider_id
        starttime stoptime drug_type drug formulary_drug_cd gsn ndc prod_strength form_rx
        dose_val_rx dose_unit_rx form_val_disp form_unit_disp doses_per_24_hrs route""",
    "icu/procedureevents": """subject_id hadm_id stay_id caregiver_id starttime endtime storetime
        itemid value valueuom location locationcategory orderid linkorderid ordercategoryname
        ordercategorydescription patientweight isopenbag continueinnextdept statusdescription
        ORIGINALAMOUNT ORIGINALRATE""",
    "icu/inputevents": """subject_id hadm_id stay_id caregiver_id starttime endtime storetime itemid
        amount amountuom rate rateuom orderid linkorderid ordercategoryname
        secondaryordercategoryname ordercomponenttypedescription ordercategorydescription
        patientweight totalamount totalamountuom isopenbag continueinnextdept statusdescription
        originalamount originalrate""",
    "hosp/microbiologyevents": """microevent_id subject_id hadm_id micro_specimen_id
        order_provider_id chartdate charttime spec_itemid spec_type_desc test_seq storedate
        storetime test_itemid test_name org_itemid org_name isolate_num quantity ab_itemid ab_name
        dilution_text dilution_comparison dilution_value interpretation comments""",
    "hosp/services": "subject_id hadm_id transfertime prev_service curr_service",
    "hosp/d_labitems": "itemid label fluid category",
    "icu/icustays": "subject_id hadm_id stay_id first_careunit last_careunit intime outtime los",
    "icu/chartevents": """subject_id hadm_id stay_id caregiver_id charttime storetime itemid value
        valuenum valueuom warning""",
    "icu/outputevents": """subject_id hadm_id stay_id caregiver_id charttime storetime itemid value
        valueuom""",
    "icu/d_items": """itemid label abbreviation linksto category unitname param_type lownormalvalue
        highnormalvalue""",
}
_UNITS = [
    "Medical Intensive Care Unit (MICU)",
    "Surgical Intensive Care Unit (SICU)",
    "Cardiac Vascular Intensive Care Unit (CVICU)",
    "Coronary Care Unit (CCU)",
]
_RACES = ["WHITE", "WHITE - OTHER EUROPEAN", "BLACK/AFRICAN AMERICAN", "UNABLE TO OBTAIN"]
_DRUGS = ["Furosemide", "Lisinopril  ", "Vancomycin", None]
_chance, _value, _concept = pl.col("chance"), pl.col("value"), pl.col("concept")


def write_mimic(folder: Path, people: int, seed: int = 0) -> None:
    random = np.random.default_rng(seed)
    stays = _place(simulation.simulate_stays(people, random))
    values, clinic = simulation.simulate_values(stays, random), simulate_clinic(stays, random)
    events = _chart(pl.concat([values, clinic.select(values.columns)]), stays)
    failures = _failure_admissions(stays, clinic)
    dialysed = stays.filter(pl.col("severity") > 2)
    items = pl.DataFrame(
        {"table": item.table, "itemid": item.item, "label": item.label, "fluid": item.fluid}
        for concept in simulation.dictionary().values()
        for item in concept.items("mimic-iv")
        if item.label
    ).unique(maintain_order=True)
    tables = {
        "hosp/patients": stays.filter(visit=0),
        "hosp/admissions": pl.concat([stays, failures], how="diagonal_relaxed"),
        "hosp/diagnoses_icd": _diagnoses(stays, clinic, failures),
        "hosp/procedures_icd": dialysed.with_columns(icd_code=pl.lit("5A1D70Z"), icd_version=10),
        "hosp/prescriptions": stays.with_columns(
            starttime="intime",
            stoptime="outtime",
            drug=pl.col("unit").replace_strict(dict(enumerate(_DRUGS))),
        ),
        "icu/procedureevents": dialysed.with_columns(
            starttime="intime", endtime="outtime", itemid=225802
        ),
        "hosp/labevents": _as_labs(events.filter(table="labevents")),
        "hosp/d_labitems": items.filter(table="labevents"),
        "icu/icustays": stays,
        "icu/chartevents": events.filter(table="chartevents"),
        "icu/outputevents": events.filter(table="outputevents"),
        "icu/d_items": items.filter(pl.col("table") != "labevents"),
    }
    faulty_rows.add_to_mimic(tables)
    treatments.add_to(tables, treatments.as_mimic(stays, treatments.simulate_courses(stays, seed)))
    for name, rows in tables.items():
        simulation.write_csv(folder / name, rows, _HEADERS[name])


def _place(stays: pl.DataFrame) -> pl.DataFrame:
    person = pl.col("person")
    anchor_year, period = 2110 + person % 90, 2008 + 3 * (person % 5)
    intime = pl.datetime(anchor_year + 2 * pl.col("visit"), 1 + person % 12, 9, person % 24, 17)
    outtime = intime + pl.duration(minutes="minutes")
    # A few die while their stay runs on, and a few have a death with no time, or no outtime.
    ended = outtime + pl.duration(hours=pl.when("dies", _chance < 0.1).then(-20).otherwise(70))
    return stays.with_columns(
        subject_id=10_000_000 + person,
        hadm_id=20_000_000 + pl.col("stay"),
        stay_id=30_000_000 + pl.col("stay"),
        gender=pl.when("is_female").then(pl.lit("F")).otherwise(pl.lit("M")),
        anchor_age=pl.when(pl.col("age") > 89).then(91).otherwise(pl.col("age").clip(18)),
        anchor_year=anchor_year,
        anchor_year_group=pl.format("{} - {}", period, period + 2),
        first_careunit=pl.col("unit").replace_strict(dict(enumerate(_UNITS))),
        admittime=intime - pl.duration(hours=5),
        admission_type=pl.when(_chance < 0.2)
        .then(pl.lit("ELECTIVE"))
        .otherwise(pl.lit("EW EMER.")),
        intime=intime,
        outtime=pl.when(_chance < 0.995).then(outtime),
        dischtime=ended,
        deathtime=pl.when("dies", _chance < 0.95).then(ended),
        hospital_expire_flag=pl.col("dies").cast(pl.Int8),
        dod=pl.when(pl.col("dies").any().over("person")).then(ended.max().over("person").dt.date()),
        race=(person % 4).replace_strict(dict(enumerate(_RACES))),
        insurance=(person % 3).replace_strict(dict(enumerate(["Medicare", "Medicaid", "Private"]))),
    )


def _failure_admissions(stays: pl.DataFrame, clinic: pl.DataFrame) -> pl.DataFrame:
    onsets = clinic.filter("has_failed").group_by("stay").agg(pl.col("minute").min())
    admitted = pl.col("intime") + pl.duration(minutes="minute")
    return stays.join(onsets, on="stay", maintain_order="left").select(
        "subject_id",
        hadm_id=pl.col("hadm_id") + 5_000_000,
        admittime=admitted,
        dischtime=admitted + pl.duration(days=4),
        hospital_expire_flag=0,
    )


def _diagnoses(stays: pl.DataFrame, clinic: pl.DataFrame, failures: pl.DataFrame) -> pl.DataFrame:
    followed = stays.filter(pl.col("stay").is_in(clinic["stay"].implode()))
    coded = [
        (stays.filter(_chance < 0.3), "0389", 9),
        (stays.filter(_chance > 0.9), "V451", 10),  # a road accident, not dialysis
        (followed.filter(_chance < 0.5), "5853", 9),
        (followed.filter(_chance >= 0.5), "N1830  ", 10),
        (failures, "N186", 10),
    ]
    return pl.concat(
        rows.select("subject_id", "hadm_id", icd_code=pl.lit(code), icd_version=version)
        for rows, code, version in coded
    )


def _chart(values: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    charttime = pl.col("intime") + pl.duration(minutes="minute")
    is_fahrenheit = (_concept == "temperature") & (_chance < 0.8)
    number = (
        pl.when(_chance < 0.001)
        .then(999_999)
        .when(is_fahrenheit)
        .then((_value * 1.8 + 32).round(1))
        .when(_concept == "fio2", _chance < 0.1)
        .then(_value / 100)
        .otherwise(_value)
    )
    is_intubated = (_concept == "gcs_verbal") & (_value == 1)
    ids = stays.select("stay", "subject_id", "hadm_id", "stay_id", "intime")
    return (
        values.join(simulation.first_items("mimic-iv"), on="concept", maintain_order="left")
        .join(ids, on="stay", maintain_order="left")
        .with_columns(
            charttime=charttime,
            storetime=charttime + pl.duration(minutes=(_chance * 150).cast(pl.Int32)),
            # Some Fahrenheit values are filed under the Celsius item.
            itemid=pl.when(is_fahrenheit, _chance > 0.02).then(pl.lit("223761")).otherwise("item"),
            valuenum=number,
            value=pl.when(is_intubated).then(pl.lit("No Response-ETT")).otherwise(number.cast(str)),
        )
    )


def _as_labs(events: pl.DataFrame) -> pl.DataFrame:
    return events.with_columns(
        labevent_id=pl.int_range(pl.len()),
        specimen_id=pl.int_range(pl.len()),
        hadm_id=pl.when(pl.col("minute").is_between(0, 10_000)).then("hadm_id"),
        value=pl.when(_chance > 0.95).then(pl.lit("___")).otherwise(_value),
        comments=pl.when(_chance > 0.99).then(pl.lit('Called "critical",\nverified by ___.')),
    )
