"""Synthetic patients as eICU-CRD 2.0 would store them."""

from pathlib import Path

import numpy as np
import polars as pl

from icuflow.synthetic import faulty_rows, simulation, treatments

_HEADERS = {
    "patient": """patientunitstayid patienthealthsystemstayid gender age ethnicity hospitalid wardid
        apacheadmissiondx admissionheight hospitaladmittime24 hospitaladmitoffset
        hospitaladmitsource hospitaldischargeyear hospitaldischargetime24 hospitaldischargeoffset
        hospitaldischargelocation hospitaldischargestatus unittype unitadmittime24 unitadmitsource
        unitvisitnumber unitstaytype admissionweight dischargeweight unitdischargetime24
        unitdischargeoffset unitdischargelocation unitdischargestatus uniquepid""",
    "lab": """labid patientunitstayid labresultoffset labtypeid labname labresult labresulttext
        labmeasurenamesystem labmeasurenameinterface labresultrevisedoffset""",
    "vitalPeriodic": """vitalperiodicid patientunitstayid observationoffset temperature sao2
        heartrate respiration cvp etco2 systemicsystolic systemicdiastolic systemicmean pasystolic
        padiastolic pamean st1 st2 st3 icp""",
    "vitalAperiodic": """vitalaperiodicid patientunitstayid observationoffset noninvasivesystolic
        noninvasivediastolic noninvasivemean paop cardiacoutput cardiacinput svr svri pvr pvri""",
    "nurseCharting": """nursingchartid patientunitstayid nursingchartoffset nursingchartentryoffset
        nursingchartcelltypecat nursingchartcelltypevallabel nursingchartcelltypevalname
        nursingchartvalue""",
    "respiratoryCharting": """respchartid patientunitstayid respchartoffset respchartentryoffset
        respcharttypecat respchartvaluelabel respchartvalue""",
    "diagnosis": """diagnosisid patientunitstayid activeupondischarge diagnosisoffset
        diagnosisstring icd9code diagnosispriority""",
    "pastHistory": """pasthistoryid patientunitstayid pasthistoryoffset pasthistoryenteredoffset
        pasthistorynotetype pasthistorypath pasthistoryvalue pasthistoryvaluetext""",
    "treatment": """treatmentid patientunitstayid treatmentoffset treatmentstring
        activeupondischarge""",
    "medication": """medicationid patientunitstayid drugorderoffset drugstartoffset drugivadmixture
        drugordercancelled drugname drughiclseqno dosage routeadmin frequency loadingdose prn
        drugstopoffset gtc""",
    "intakeOutput": """intakeoutputid patientunitstayid intakeoutputoffset intaketotal outputtotal
        dialysistotal nettotal intakeoutputentryoffset cellpath celllabel cellvaluenumeric
        cellvaluetext""",
    "infusionDrug": """infusiondrugid patientunitstayid infusionoffset drugname drugrate
        infusionrate drugamount volumeoffluid patientweight""",
    "carePlanGeneral": """cplgeneralid patientunitstayid activeupondischarge cplitemoffset cplgroup
        cplitemvalue""",
    "admissionDx": """admissiondxid patientunitstayid admitdxenteredoffset admitdxpath admitdxname
        admitdxtext""",
    "apachePatientResult": """apachepatientresultsid patientunitstayid physicianspeciality
        physicianinterventioncategory acutephysiologyscore apachescore apacheversion
        predictedicumortality actualicumortality predictediculos actualiculos
        predictedhospitalmortality actualhospitalmortality predictedhospitallos actualhospitallos
        preopmi preopcardiaccath ptcawithin24h unabridgedunitlos unabridgedhosplos actualventdays
        predventdays unabridgedactualventdays""",
}
_UNITS = ["MICU", "Med-Surg ICU", "CTICU", "Cardiac ICU"]
_chance, _value, _concept = pl.col("chance"), pl.col("value"), pl.col("concept")
_STAY_ID = (140_000 + pl.col("stay")).alias("patientunitstayid")


def write_eicu(folder: Path, people: int, seed: int = 1) -> None:
    random = np.random.default_rng(seed)
    stays = simulation.simulate_stays(people, random)
    values = simulation.simulate_values(stays, random, ("heart_rate", "respiratory_rate", "spo2"))
    parts = values.filter(_concept.str.starts_with("gcs"))
    totals = parts.group_by("stay", "minute", maintain_order=True).agg(
        pl.lit("gcs_total").alias("concept"), _value.sum(), _chance.first()
    )
    events = (
        pl.concat([values, totals])
        .join(simulation.first_items("eicu"), on="concept", maintain_order="left")
        .with_columns(_STAY_ID, _value / pl.col("scale"))
    )
    tables = {
        "patient": _patients(stays),
        "lab": _labs(events.filter(table="lab")),
        "vitalPeriodic": _wide(events.filter(table="vitalPeriodic")),
        "vitalAperiodic": _wide(events.filter(table="vitalAperiodic")),
        "nurseCharting": events.filter(table="nurseCharting").with_columns(
            nursingchartoffset="minute",
            nursingchartcelltypevallabel="item",
            nursingchartcelltypevalname="label",
            nursingchartvalue=pl.when(_concept == "gcs_total", _chance < 0.03)
            .then(pl.lit("Unable to score due to medication"))
            .otherwise(_value.cast(str)),
        ),
        "respiratoryCharting": events.filter(table="respiratoryCharting").with_columns(
            respchartoffset="minute",
            respchartvaluelabel="item",
            respchartvalue=pl.format("{}%", _value),
        ),
        "intakeOutput": events.filter(table="intakeOutput").with_columns(
            intakeoutputoffset="minute",
            cellpath=pl.lit("flowsheet|Flowsheet Cell Labels|I&O|Output (ml)|Urine"),
            cellvaluenumeric="value",
        ),
    }
    stays = stays.with_columns(_STAY_ID)
    tables |= _entries(stays)
    scores = tables["nurseCharting"].filter(concept="rass")
    scale = {"nursingchartcelltypevalname": "Sedation Scale", "nursingchartvalue": "RASS"}
    treatments.add_to(tables, {"nurseCharting": treatments.with_values(scores, **scale)})
    faulty_rows.add_to_eicu(tables)
    treatments.add_to(tables, treatments.as_eicu(stays, treatments.simulate_courses(stays, seed)))
    for name, rows in tables.items():
        simulation.write_csv(folder / name, rows, _HEADERS[name])


def _patients(stays: pl.DataFrame) -> pl.DataFrame:
    person, age = pl.col("person"), pl.col("age")
    status = pl.when("dies").then(pl.lit("Expired")).otherwise(pl.lit("Alive"))
    return stays.with_columns(
        _STAY_ID,
        patienthealthsystemstayid=120_000 + pl.col("stay"),
        uniquepid=pl.format("00{}-{}", 2 + person % 3, 1000 + person),
        gender=pl.when(person % 97 == 0)
        .then(pl.lit("Unknown"))
        .when("is_female")
        .then(pl.lit("Female"))
        .otherwise(pl.lit("Male")),
        age=pl.when(age > 89).then(pl.lit("> 89")).when(_chance > 0.005).then(age.cast(str)),
        hospitalid=70 + person % 3,
        admissionheight=150 + person % 40,
        admissionweight=55 + person % 60,
        hospitaladmitoffset=-(_chance * 900).cast(pl.Int32),
        hospitaldischargeyear=2014 + pl.col("visit"),
        hospitaldischargeoffset=pl.col("minutes") + pl.when("dies").then(0).otherwise(4000),
        hospitaldischargestatus=pl.when(_chance < 0.99).then(status),
        unittype=pl.col("unit").replace_strict(dict(enumerate(_UNITS))),
        unitvisitnumber=1,
        unitdischargeoffset="minutes",
        unitdischargestatus=status,
        ethnicity=pl.when(pl.col("person") % 3 > 0)
        .then(pl.lit("Caucasian"))
        .otherwise(pl.lit("Asian")),
    )


def _entries(stays: pl.DataFrame) -> dict[str, pl.DataFrame]:
    history = "notes/Progress Notes/Past History/Organ Systems/Renal  (R)/Renal Insufficiency/"
    return {
        "diagnosis": stays.filter(_chance < 0.5).with_columns(
            diagnosisoffset=30, icd9code=pl.when(_chance > 0.1).then(pl.lit("585.3, N18.3"))
        ),
        "pastHistory": stays.filter(_chance > 0.8).with_columns(
            pasthistoryoffset=5,
            pasthistoryenteredoffset=40,
            pasthistorypath=pl.lit(f"{history}renal insufficiency - creatinine 1-2"),
        ),
        "treatment": stays.filter(pl.col("severity") > 2).with_columns(
            treatmentoffset=600, treatmentstring=pl.lit("renal|dialysis|hemodialysis")
        ),
        "medication": stays.with_columns(
            drugorderoffset=20,
            drugstartoffset=60,
            drugordercancelled=pl.lit("No"),
            drugname=pl.when(_chance > 0.4).then(pl.lit("FUROSEMIDE 10 MG/ML IJ SOLN")),
        ),
    }


def _labs(events: pl.DataFrame) -> pl.DataFrame:
    is_mg_dl = (_concept == "ionized_calcium") & (pl.col("stay") % 3 > 0)
    labs = events.with_columns(
        labname="item",
        labresultoffset="minute",
        labresultrevisedoffset=pl.col("minute") + (_chance * 90).cast(pl.Int32),
        labresult=pl.when(is_mg_dl).then((_value * 4.008).round(2)).otherwise(_value),
    )
    revised = labs.filter(_chance < 0.01).with_columns(
        pl.col("labresultrevisedoffset") + 600, (pl.col("labresult") * 1.01).round(2)
    )
    return pl.concat([labs, revised])


def _wide(events: pl.DataFrame) -> pl.DataFrame:
    rows = events.pivot("item", index=["patientunitstayid", "minute"], values="value")
    return rows.rename({"minute": "observationoffset"}).sort(
        "patientunitstayid", "observationoffset"
    )
