"""Tiny sources whose every value is written out in a test."""

import csv
from collections import defaultdict
from datetime import datetime, timedelta

from icuflow.pipeline.layouts import layout_of
from tests.studies import write_study

HEART_RATE, CREATININE = 220045, 50912


class _Source:
    extra_columns = {}

    def __init__(self, folder):
        self.folder, self.rows = folder, defaultdict(list)

    def add(self, table, **row):
        self.rows[table].append(row)

    def study(self, top=None, **task):
        (self.folder / "raw").mkdir(parents=True, exist_ok=True)
        for name, table in layout_of(self.kind).tables.items():
            with (self.folder / "raw" / f"{name}.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, [*table.columns, *self.extra_columns.get(name, [])])
                writer.writeheader()
                writer.writerows(self.rows[name])
        return write_study(self.folder, {self.kind: "raw"}, top, **task)


def at(hours, year=2150):
    return None if hours is None else datetime(year, 3, 1, 10, 30) + timedelta(hours=hours)


class Mimic(_Source):
    """Times are hours after an admission at 10:30. A person's first stay has their own id."""

    kind = "mimic-iv"

    def person(self, subject_id, age=60, period="2011 - 2013", sex="F", **stay):
        self.add(
            "patients",
            subject_id=subject_id,
            gender=sex,
            anchor_age=age,
            anchor_year=2150,
            anchor_year_group=period,
        )
        self.stay(subject_id, **stay)

    def stay(self, subject_id, stay_id=None, year=2150, leaves=100, dies=None, flag=None, end=200):
        ids = {"subject_id": subject_id, "hadm_id": stay_id or subject_id}
        self.add(
            "admissions",
            **ids,
            admittime=at(-3, year),
            dischtime=at(end, year),
            deathtime=at(dies, year),
            hospital_expire_flag=int(dies is not None) if flag is None else flag,
        )
        self.add(
            "icustays", **ids, stay_id=ids["hadm_id"], intime=at(0, year), outtime=at(leaves, year)
        )

    def chart(self, subject_id, hours, item, value, text=None):
        ids = {"subject_id": subject_id, "stay_id": subject_id, "itemid": item}
        self.add("chartevents", **ids, charttime=at(hours), valuenum=value, value=text or value)

    def lab(self, subject_id, hours, item, value, stored="at once", **more):
        times = {"charttime": at(hours), "storetime": at(hours if stored == "at once" else stored)}
        number = {"value": value} if isinstance(value, str) else {"valuenum": value}
        self.add("labevents", subject_id=subject_id, itemid=item, **times, **number, **more)

    def output(self, subject_id, hours, item, value):
        ids = {"subject_id": subject_id, "stay_id": subject_id, "itemid": item}
        self.add("outputevents", **ids, charttime=at(hours), value=value)


class Eicu(_Source):
    kind = "eicu"
    extra_columns = {
        "patient": ["admissionheight"],
        "apachePatientResult": ["predictedhospitalmortality"],
        "vitalPeriodic": [
            *("heartrate", "respiration", "sao2", "temperature"),
            *("systemicsystolic", "systemicdiastolic", "systemicmean"),
        ],
        "vitalAperiodic": ["noninvasivesystolic", "noninvasivediastolic", "noninvasivemean"],
    }

    def stay(self, stay_id, **row):
        usual = {
            "patientunitstayid": stay_id,
            "patienthealthsystemstayid": stay_id,
            "uniquepid": f"002-{stay_id}",
            "gender": "Male",
            "age": 60,
            "hospitalid": 73,
            "hospitaladmitoffset": -100,
            "hospitaldischargeyear": 2014,
            "hospitaldischargeoffset": 9000,
            "hospitaldischargestatus": "Alive",
            "unitdischargeoffset": 5000,
            "unitdischargestatus": "Alive",
        }
        self.add("patient", **usual | row)

    def lab(self, stay_id, minute, name, value, revised=None):
        times = {"labresultoffset": minute, "labresultrevisedoffset": revised or minute}
        self.add("lab", patientunitstayid=stay_id, labname=name, labresult=value, **times)

    def monitor(self, stay_id, minute, **readings):
        self.add("vitalPeriodic", patientunitstayid=stay_id, observationoffset=minute, **readings)
