"""The schemas of the tables in `evaluation/` that every outcome has."""

from icuflow.pipeline.schemas import ESTIMATE, METRICS, SCORED
from icuflow.store.schema import Schema, Type

METRIC = {"metric": METRICS.columns["metric"], **ESTIMATE}
_ATTRIBUTE: tuple[Type, str] = ("text", "Such as `sex` or `age_band`")
_LEVEL: tuple[Type, str] = ("text", "Small levels are merged, as in `18-44 or 45-64`")


def of_a_model(row: str, **columns: tuple[Type, str]) -> Schema:
    """Such a table is left out if no split has enough patients for it."""
    return Schema(row, SCORED | columns, is_open=True, is_optional=True)


ANALYSIS = {
    "seeds": of_a_model(
        "a metric of each of a model's seeds alone",
        metric=METRIC["metric"],
        seeds=("list", "The seeds"),
        values=("list", "In the order of the seeds"),
        mean=("number", "Of the values"),
        std=("number", "Their sample deviation"),
    ),
    "differences": of_a_model(
        "a metric of one model minus that of another",
        other=("text", "The model that is subtracted"),
        **METRIC,
        p_value=("number", "Two-sided, from the same resamples"),
    ),
    "subgroups": of_a_model(
        "a metric of a model in a subgroup",
        attribute=_ATTRIBUTE,
        level=_LEVEL,
        **METRIC,
        patients=("integer", "In the subgroup. Empty for a forecast"),
    ),
    "disparities": of_a_model(
        "an attribute's worst subgroup against its best",
        attribute=_ATTRIBUTE,
        metric=METRIC["metric"],
        worst=_LEVEL,
        best=_LEVEL,
        ratio=("number", "The worst one's value over the best one's"),
    ),
}
ALARMS = {
    "alarms": of_a_model("a metric of an hourly model's alarms", **METRIC),
    "by_hour": of_a_model(
        "a metric of an hourly model within some hours since admission",
        first_hour=("integer", "Of the band"),
        last_hour=("integer", "Of the band"),
        **METRIC,
    ),
}
DESCRIPTION = {
    "table_one": Schema(
        "a count of people",
        {
            "source": SCORED["source"],
            "split": ("text", "A small one is merged with the next"),
            "attribute": _ATTRIBUTE,
            "level": _LEVEL,
            "people": ("integer", "Empty if the whole cohort is too small to count"),
            "share": ("number", "Of the split"),
        },
    ),
    "concepts": Schema(
        "a concept in a source. Its figures are empty if too few people have a value",
        {
            "source": SCORED["source"],
            "concept": ("text", "The variable's name"),
            "coverage": ("number", "At least this share of the people have a value"),
            "median_count": ("number", "Of their values"),
            "mean": ("number", "Of their own means"),
            "std": ("number", "Of their own means"),
            "shift": ("number", "From the training source, in standard deviations"),
        },
    ),
}
