"""Treatments of the invented patients, as each database would store them. The sicker get more."""

import numpy as np
import polars as pl

from icuflow.synthetic.faulty_rows import Tables

# Treatment -> the severity from which it is given.
_THRESHOLDS = {"pressor": 0.8, "ventilator": 0.3, "antibiotic": 0.0, "fluid": -9}
_start, _end, _chance, _dose = map(pl.col, ("start", "end", "luck", "dose"))


def simulate_courses(stays: pl.DataFrame, seed: int) -> dict[str, pl.DataFrame]:
    """By treatment, the stays that get it, with `start` and `end` in minutes, `dose` and `luck`."""
    random, courses = np.random.default_rng([seed, 1]), {}
    for name, threshold in _THRESHOLDS.items():
        need = stays["severity"].to_numpy() + random.normal(0, 0.8, stays.height) - threshold
        start = random.integers(5, 600, stays.height)
        end = start + random.integers(120, 2400, stays.height)
        drawn = {"start": start, "end": end, "luck": random.random(stays.height)}
        rows = stays.with_columns(**drawn, dose=(0.03 + 0.1 * need).round(3)).filter(need > 0)
        rows = rows.with_columns(end=pl.min_horizontal(_end, "minutes"))
        courses[name] = rows.filter(_end > _start)
    return courses


def _at(minutes: pl.Expr) -> pl.Expr:
    return pl.col("intime") + pl.duration(minutes=minutes)


def _every(rows: pl.DataFrame, minutes: int) -> pl.DataFrame:
    moments = rows.with_columns(minute=pl.int_ranges(_start, _end, minutes))
    return moments.explode("minute", empty_as_null=False)


def _stacked(*parts: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(parts, how="diagonal_relaxed")


def with_values(rows: pl.DataFrame, **columns: str | float | pl.Expr) -> pl.DataFrame:
    """Text is a value here, not a column's name."""
    return rows.with_columns(
        **{name: x if isinstance(x, pl.Expr) else pl.lit(x) for name, x in columns.items()}
    )


def as_mimic(stays: pl.DataFrame, courses: dict[str, pl.DataFrame]) -> Tables:
    """Rows to add to each table."""
    # Most rows are filed when they end, and a change of rate starts a new one.
    spans = {"starttime": _at(_start), "endtime": _at(_end), "storetime": _at(_end)}
    pressor, ventilator, antibiotic, fluid = (
        courses[name].with_columns(**spans, patientweight=80) for name in _THRESHOLDS
    )
    change = _at((_start + _end) // 2)
    drug = with_values(pressor, itemid=221906, rate=_dose, rateuom="mcg/kg/min", amountuom="mg")
    fluid = with_values(fluid, itemid=225158, amountuom="ml", amount=(_end - _start) * 1.25)
    tube = with_values(_every(ventilator, 240), charttime=_at(pl.col("minute")), itemid="226732")
    device = (
        pl.when(_chance < 0.15).then(pl.lit("Bipap mask ")).otherwise(pl.lit("Endotracheal tube"))
    )
    order = with_values(
        antibiotic, drug="CefTRIAXone", drug_type="MAIN", route="IV", stoptime=_at(_end)
    )
    culture = with_values(
        antibiotic,
        chartdate=_at(_start - 30).dt.truncate("1d"),
        charttime=pl.when(_chance > 0.05).then(_at(_start - 30)),
        storetime=_at(_start + 4000),
        spec_type_desc="BLOOD CULTURE",
    )
    service = pl.when(pl.col("unit") == 1).then(pl.lit("SURG")).otherwise(pl.lit("MED"))
    return {
        "icu/inputevents": _stacked(
            with_values(drug, endtime=change, statusdescription="ChangeDose/Rate"),
            with_values(drug, starttime=change, rate=_dose / 2, statusdescription="Paused"),
            with_values(drug.filter(_chance < 0.05), rateuom="mg/kg/min"),
            with_values(drug.filter(_chance > 0.7), itemid=222315, rate=2.4, rateuom="units/hour"),
            with_values(ventilator, itemid=222168, rate=30.0, rateuom="mcg/kg/min", amountuom="mg"),
            with_values(
                ventilator, itemid=221744, endtime=_at(_start + 1), amount=50, amountuom="mcg"
            ),
            with_values(fluid, rate=75.0, rateuom="mL/hour"),
            with_values(fluid.filter(_chance < 0.3), endtime=_at(_start + 1), amount=500),
            with_values(fluid.filter(_chance > 0.8), ordercategoryname="16-Pre Admission/Non-ICU"),
        ),
        "icu/chartevents": _stacked(
            with_values(tube, value=device),
            with_values(tube, itemid="223849", value="CPAP/PSV"),
            with_values(ventilator, charttime=_at(_end), itemid="223849", value="Standby"),
        ),
        "hosp/prescriptions": _stacked(
            order,
            with_values(order.filter(_chance < 0.1), drug="Vancomycin", stoptime=_at(_start - 60)),
            with_values(order.filter(_chance > 0.8), drug="Erythromycin", route="BOTH EYES"),
        ),
        "hosp/microbiologyevents": _stacked(
            culture,
            culture.filter(_chance > 0.7),
            with_values(culture, spec_type_desc="MRSA SCREEN"),
        ),
        "hosp/services": with_values(stays, transfertime=pl.col("admittime"), curr_service=service),
    }


def as_eicu(stays: pl.DataFrame, courses: dict[str, pl.DataFrame]) -> Tables:
    """One hospital in three charts no infusions, and one gives them only in mL an hour."""
    pressor, ventilator, antibiotic, fluid = (courses[name] for name in _THRESHOLDS)
    hospital, minute = pl.col("person") % 3, pl.col("minute")
    hourly = with_values(_every(pressor, 60), infusionoffset=minute, drugrate=(_dose * 80).round(1))
    dosed = with_values(hourly.filter(hospital == 0), drugname="Norepinephrine (mcg/min)")
    planned = with_values(ventilator, cplgroup="Ventilation", cplitemoffset=_start)
    theatre = (
        "Was the patient admitted from the O.R. or went to the O.R. within 4 hours of admission?"
    )
    answer = pl.when(pl.col("unit") == 2).then(pl.lit("Yes")).otherwise(pl.lit("No"))
    asked = with_values(stays, admitdxenteredoffset=40)
    risk = (1 / (1 + (2.4 - pl.col("severity") - pl.col("chance")).exp())).round(4)
    apache = with_values(
        stays, predictedhospitalmortality=pl.when(pl.col("chance") > 0.1).then(risk).otherwise(-1)
    )
    return {
        "infusionDrug": _stacked(
            dosed,
            with_values(
                dosed.filter(minute == _start, _chance < 0.3), infusionoffset=_end, drugrate=0
            ),
            with_values(dosed.filter(minute == _start), drugname="Volume (ml) Phenylephrine ()"),
            with_values(dosed.filter(minute == _start + 60, _chance > 0.9), drugrate="ERROR"),
            with_values(hourly.filter(hospital == 1), drugname="Levophed (ml/hr)"),
        ),
        "carePlanGeneral": _stacked(
            with_values(planned, cplitemvalue="Ventilated - with daily extubation evaluation"),
            with_values(planned, cplitemvalue="Spontaneous - adequate", cplitemoffset=_end),
        ),
        "medication": with_values(
            antibiotic,
            drugorderoffset=_start - 20,
            drugstartoffset=_start,
            drugstopoffset=_end,
            drugordercancelled="No",
            drugname=pl.when(_chance > 0.4).then(pl.lit("cefTRIAXone")),
            drughiclseqno=3996,
            routeadmin="IV",
        ),
        "intakeOutput": with_values(
            _every(fluid, 120),
            intakeoutputoffset=minute,
            cellpath="flowsheet|Flowsheet Cell Labels|I&O|Intake (ml)|Generic Intake (ml)|NS IVF",
            cellvaluenumeric=150.0,
        ),
        "admissionDx": _stacked(
            with_values(asked, admitdxpath=f"admission diagnosis|{theatre}|" + answer),
            with_values(asked.filter(unit=2), admitdxpath="admission diagnosis|Elective|Yes"),
        ),
        "apachePatientResult": _stacked(
            *(with_values(apache, apacheversion=x) for x in ("IV", "IVa"))
        ),
    }


def add_to(tables: Tables, additions: Tables) -> None:
    for name, rows in additions.items():
        tables[name] = _stacked(tables[name], rows) if name in tables else rows
