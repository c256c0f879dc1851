"""The schema of each table that steps hand on or users read."""

from collections.abc import Mapping
from dataclasses import replace

from icuflow.store.schema import Schema, Type

_PERSON: tuple[Type, str] = ("id", "The source's own id of the person")
_GROUP: tuple[Type, str] = ("text", "A period, hospital or set, for `test_groups`")
_SEX: tuple[Type, str] = ("text", "`female` or `male`")
_UNIT: tuple[Type, str] = ("text", "Such as `medical`, or `step_down`")
_CONCEPT: tuple[Type, str] = ("text", "The variable's name")
_VALUE: tuple[Type, str] = ("number", "In the concept's unit")
_VALUE_OR_UNKNOWN: tuple[Type, str] = ("number", "In its unit. Empty if a state became unknown")
_LENGTH: tuple[Type, str] = ("number", "In the unit. Never an input")

CODED = Schema(
    "a coded entry",
    {
        "subject_id": _PERSON,
        "known_at": ("time", "When it could first be seen"),
        "expires_at": ("time", "When it stops counting, if ever"),
        "system": ("text", "Such as `icd10` or `drug`"),
        "code": ("text", "With no dots. Text is in lower case"),
    },
)
CODED_TABLES = {
    "admissions": replace(CODED, row="a hospital admission"),
    "diagnoses": replace(CODED, row="a diagnosis"),
    "procedures": replace(CODED, row="a procedure"),
    "medications": replace(CODED, row="a drug order"),
}
COMMON_TABLES = {
    "events": Schema(
        "a valid measurement, or a change of a state",
        {
            "subject_id": _PERSON,
            "stay_id": ("integer", "Empty if it is filed under no stay"),
            "time": ("time", "When it was measured, or became so"),
            "known_at": ("time", "When it could first be seen"),
            "replaced_at": ("time", "When a revision took its place, if ever"),
            "concept": _CONCEPT,
            "value": _VALUE_OR_UNKNOWN,
        },
    ),
    "patients": Schema(
        "a person",
        {
            "subject_id": _PERSON,
            "sex": _SEX,
            "birth_year": ("integer", "On the source's calendar, if it has one"),
            "group": _GROUP,
            "failed_at": ("time", "Kidney failure, if the source states it"),
            "followed_until": ("time", "The end of follow-up, if the source states it"),
            "died_at": ("time", "Death, if known"),
        },
        key="subject_id",
    ),
    "stays": Schema(
        "an ICU stay",
        {
            "subject_id": _PERSON,
            "stay_id": ("integer", "The source's own id of the stay"),
            "admission_id": ("integer", "The hospital stay that it is part of"),
            "intime": ("time", "Arrival in the unit"),
            "outtime": ("time", "Leaving the unit"),
            "discharged_at": ("time", "Leaving hospital, or death there"),
            "died_in_hospital": ("boolean", "Empty if unknown, like the next two"),
            "died_in_unit": ("boolean", "Death before leaving the unit"),
            "died_in_30_days": ("boolean", "Counted from `intime`"),
            "length_of_stay_days": _LENGTH,
            "age": ("number", "In years, at `intime`"),
            "unit_type": _UNIT,
            "group": _GROUP,
        },
        key="stay_id",
    ),
    "demographics": Schema(
        "a person's attributes from some time on, for subgroups only",
        {
            "subject_id": _PERSON,
            "since": ("time", "When they were recorded"),
            "ethnicity": ("text", "In five groups, for the two databases"),
            "insurance": ("text", "As the source names it"),
        },
    ),
    **CODED_TABLES,
    "conditions": Schema(
        "a day on which a named condition was recorded",
        {
            "subject_id": _PERSON,
            "condition": ("text", "Such as `diabetes`"),
            "role": ("text", "`risk`, `failure` or `care`"),
            "first_day": ("date", "The day that it became known"),
            "last_day": ("date", "The last day that it counts"),
        },
    ),
}
LEDGER = Schema(
    "a fate of some of a raw table's rows",
    {
        "table": ("text", "The raw table, or `derived`"),
        "concept": ("text", "Empty if the rows belong to none"),
        "item": ("text", "Names a common item that no concept reads"),
        "fate": ("text", "`kept`, or the reason why not"),
        "rows": ("integer", "How many"),
    },
)
EXAMPLES = Schema(
    "a prediction to make",
    {
        "example_id": ("integer", "Unique within the source. The rows are in its order"),
        "source": ("text", "The source's name in the study"),
        "subject_id": _PERSON,
        "stay_id": ("integer", "Empty if the task is about no stay"),
        "window_start": ("time", "The start of what a model sees"),
        "predicted_at": ("time", "Nothing that became known later is an input"),
        "group": _GROUP,
        "age": ("number", "In years"),
        "sex": _SEX,
        "unit_type": _UNIT,
        "label": (
            "integer",
            "0 or 1. Empty for new patients, a forecast, or a label in a column `number`",
        ),
        "weight": ("number", "1, unless it also stands for some who were lost to follow-up"),
        "length_of_stay_days": _LENGTH,
        "stratum": ("integer", "The same for all of a person's rows. Splits are balanced by it"),
    },
    key="example_id",
    is_open=True,
)
PARTITION = EXAMPLES.having(
    split=("text", "`train`, `validation`, `test` or `external`"),
    fold=("integer", "0 for validation, 1 to 4 for training, and else -1"),
)
ATTRITION = Schema(
    "a rule of the cohort, in order",
    {
        "rule": ("text", "Whom it removes"),
        "removed": ("integer", "How many it removed"),
        "remaining": ("integer", "How many were left"),
    },
)
EXCLUDED = Schema(
    "a candidate that a rule removed",
    {"subject_id": _PERSON, "reason": ("text", "The first rule that it failed")},
    is_open=True,
)
TARGETS = Schema(
    "a measurement that a forecast is judged by",
    {
        "example_id": ("integer", "Of the forecast's origin"),
        "target": _CONCEPT,
        "horizon_days": ("integer", "How far ahead it was wanted"),
        "measured_on": ("date", "Within a quarter of the horizon of then"),
        "label": _VALUE,
    },
    is_open=True,
)
DAILY = Schema(
    "a person's value of a concept on a day",
    {
        "subject_id": _PERSON,
        "day": ("date", "On which it became known"),
        "concept": _CONCEPT,
        "value": _VALUE,
        "age": ("number", "In years"),
        "record": ("integer", "A person's run of days with no gap of over two years"),
        "day_of_record": ("integer", "Days since the record's first"),
    },
)
SCORED: dict[str, tuple[Type, str]] = {
    "model": ("text", "Its name in the study"),
    "source": EXAMPLES.columns["source"],
    "split": PARTITION.columns["split"],
}
PREDICTIONS = Schema(
    "a model's prediction for a patient whom it was not trained on",
    SCORED
    | {
        "example_id": ("integer", "Of the source's examples"),
        "subject_id": ("id", "Text, if any source's ids are"),
        "prediction": ("number", "A calibrated risk, or a value in the target's unit"),
    },
    is_open=True,
)
ESTIMATE: dict[str, tuple[Type, str]] = {
    "value": ("number", "Empty if it cannot be estimated"),
    "low": ("number", "Of its 95% interval"),
    "high": ("number", "Of its 95% interval"),
    "note": ("text", "Why a figure is missing"),
}
METRICS = Schema(
    "a metric of a model on a split",
    {**SCORED, "metric": ("text", "Such as `auroc` or `mae`"), **ESTIMATE},
    is_open=True,
)
COVERAGE = Schema(
    "an input",
    {"concept": _CONCEPT, "share_of_cohort": ("number", "The examples that have a value")},
)
LEFT_OUT = Schema(
    "an input's values near the windows that no example takes",
    {
        "concept": _CONCEPT,
        "in_the_day_before": ("integer", "Measured in the day before the look-back"),
        "known_too_late": ("integer", "Measured in the window, but filed after it"),
        "replaced": ("integer", "Revised before the prediction time"),
    },
    is_optional=True,
)
ROW_COUNTS = Schema(
    "a raw table",
    {
        "table": ("text", "Its name"),
        "rows": ("integer", "In your files"),
        "published_rows": ("integer", "In the release, if that is known"),
    },
)


def grid(key: str, unit: str) -> Schema:
    row = f"an example's {unit}, with its start in `{unit}` and a column for each concept"
    return Schema(row, {key: ("integer", "The example's id")}, is_open=True)


def observations(key: str, unit: str) -> Schema:
    columns: dict[str, tuple[Type, str]] = {
        key: ("integer", "The example's id"),
        "concept": _CONCEPT,
        f"{unit}s": ("number", "Since the window's start. Below 0 if known on arrival"),
        "value": _VALUE_OR_UNKNOWN,
    }
    return Schema("a value that an example's inputs are made from", columns)


def nodes(key: str) -> Schema:
    statistics = ("last", "mean", "std", "min", "max")
    columns: dict[str, tuple[Type, str]] = {
        key: ("integer", "The example's id"),
        "concept": _CONCEPT,
        "node_type": ("text", "`vital`, `lab_event` or `medication`"),
        **dict.fromkeys(statistics, ("number", "Of its values")),
        "count": ("integer", "Of its values"),
        "elapsed": ("list", "Each edge's time since the window's start"),
        "values": ("list", "Each edge's value"),
    }
    return Schema("a variable's node in an example's graph", columns)


def as_files(tables: Mapping[str, Schema]) -> dict[str, Schema]:
    return {f"{name}.parquet": schema for name, schema in tables.items()}
