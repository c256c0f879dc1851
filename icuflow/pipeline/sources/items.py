"""The dictionary as tables, with the items that a source's files really have."""

import math
import re
from collections.abc import Iterable
from typing import Any

import polars as pl

from icuflow import sql
from icuflow.errors import UserError
from icuflow.pipeline import database
from icuflow.pipeline.sources.own_concepts import Concepts

Items = list[dict[str, Any]]
ITEM_SCHEMA = {
    **dict.fromkeys(["concept", "table", "item", "label", "fluid", "unless"], pl.String),
    **dict.fromkeys(["convert", "flag_text", "yes", "no"], pl.String),
    **dict.fromkeys(["scale", "flag", "lasts_hours"], pl.Float64),
    "arterial_only": pl.Boolean,
    "priority": pl.Int8,
}
_OTHERS = "*"


def spelt_out(items: Items, read: pl.DataFrame) -> Items:
    """With each pattern replaced by the names that it matches among those `read`."""
    names = dict(
        read.drop_nulls("item").group_by("table").agg(pl.col("item").unique().sort()).rows()
    )
    listed, found = {(item["table"], item["item"]) for item in items}, []
    for item in items:
        candidates = names.get(item["table"], ())
        if item["is_pattern"]:
            matches = filter(re.compile(item["item"]).search, candidates)
        elif item["item"] == _OTHERS:
            matches = filter(lambda name: (item["table"], name) not in listed, candidates)
        else:
            found.append(item)
            continue
        found += [
            item | {"item": name, "flag": _flag(name, item)}
            for name in matches
            if not ("unless" in item and re.search(item["unless"], name))
        ]
    return found


def _flag(name: str, item: dict[str, Any]) -> bool | None:
    """As the macro `flag_in`, for a table whose rows say no more than their item's name."""
    says = {word: word in item and re.search(item[word], name) for word in ("yes", "no")}
    return True if says["yes"] else False if says["no"] else "yes" not in item or None


def require_expected_labels(items: pl.DataFrame, dictionary: pl.DataFrame, name: str) -> None:
    """Item ids have changed meaning between releases, so each is checked against its label."""
    entries = {str(entry["itemid"]): entry for entry in dictionary.to_dicts()}
    for item in items.drop_nulls("label").to_dicts():
        entry = entries.get(item["item"], {})
        for key in sorted(entry.keys() & {"label", "fluid"}):
            if str(entry[key]).casefold() != item[key].casefold():
                raise UserError(
                    f"{name} gives item {item['item']} the {key} {entry[key]!r}, "
                    f"but the concept {item['concept']} expects {item[key]!r}. If the item is "
                    f"still right, restate it under [concepts.{item['concept']}] in the study."
                )


def with_labels(read: pl.DataFrame, table: str, dictionary: pl.DataFrame) -> pl.DataFrame:
    labels = {str(item): label for item, label in dictionary["itemid", "label"].rows()}
    label = pl.col("item").replace_strict(labels, default=None, return_dtype=pl.String)
    return read.with_columns(detail=pl.when(table=table).then(label).otherwise("detail"))


def define_concepts(
    db: database.Connection,
    concepts: Concepts,
    items: Items,
    origins: Iterable[str],
    has_unknowns: bool = False,
) -> None:
    """With `has_unknowns`, a state's row with no value says that it became unknown."""
    ranges = []
    for name, concept in concepts.items():
        lowest, highest = closed_range(concept["valid"])
        ranges.append(
            {
                "concept": name,
                "lowest": float(lowest),
                "highest": float(highest),
                "unit": concept.get("unit", ""),
                "is_summed": concept["aggregate"] == "sum",
                "is_lab": concept.get("kind") == "lab",
                "is_flag": concept.get("unit") == "flag",
                "is_state": "state" in concept,
                "is_treatment": concept.get("state") == "treatment" and not has_unknowns,
                "may_be_empty": "state" in concept and has_unknowns,
            }
        )
    words = [
        (item["concept"], item["item"], word.lower(), number)
        for item in items
        for word, number in item["words"].items()
    ]
    word_schema = dict.fromkeys(["concept", "item", "word"], pl.String) | {"number": pl.Float64}
    is_worded = pl.coalesce("yes", "no").is_not_null()
    db.register("ranges", pl.DataFrame(ranges))
    db.register("listed_items", pl.DataFrame(items, ITEM_SCHEMA).with_columns(is_worded=is_worded))
    db.register("words", pl.DataFrame(words, word_schema, orient="row"))
    db.register("origins", pl.DataFrame({"origin": sorted(origins)}))
    db.execute(sql.text("events/concepts"))


def closed_range(valid: dict[str, float]) -> tuple[float, float]:
    lowest = valid["min"] if "min" in valid else math.nextafter(valid["above"], math.inf)
    highest = valid["max"] if "max" in valid else math.nextafter(valid["below"], -math.inf)
    return lowest, highest
