"""`ledger.parquet`: the fate of every row that was read from a table of measurements."""

from collections import Counter, defaultdict
from collections.abc import Container
from typing import Any

import polars as pl

from icuflow.pipeline.schemas import LEDGER
from icuflow.pipeline.small_cells import FEWEST, pooled, shown
from icuflow.store.step import Check, Rows

DERIVED = "derived"
"""Stands for the table of values that are computed from others."""
_MOST_DROPPED = 0.2
_UNMAPPED_SHOWN = 20
_SCHEMA = dict.fromkeys(LEDGER.columns, pl.String) | {"rows": pl.Int64}
_FAULTS = {
    "not a number": "Look at what the file holds in place of numbers",
    "out of range": "Check the unit, or widen the concept's `valid` range",
    "no time": "Fill in the times, or leave those rows out",
    "no id": "Fill in the ids",
    "unknown patient": "Add those people to the table of patients, if they belong in the study",
    "ends before it starts": "Correct those rows' times",
    "revisions disagree": "Nothing tells which revision is right",
    "no adult age or sex": "Give each person's age and sex",
}
"""The fates that say something of the data's quality, each with what to do."""


def make_ledger(
    read: pl.DataFrame, fates: pl.DataFrame, items: list[dict[str, Any]], in_use: set[str]
) -> tuple[pl.DataFrame, Check]:
    """`read` is what staging counted, by item, and `fates` what the queries did, by concept.

    A row that also gives a second concept, as a verbal score gives `intubated`, counts for that
    one under DERIVED. So each table's rows add up to those of its file.
    """
    unread: list[tuple[Any, ...]] = []
    expected, first_uses, seen = Counter[tuple[str, str]](), Counter[tuple[str, str]](), set()
    by_name = defaultdict(list)
    for entry in items:
        by_name[entry["table"], entry["item"]].append(entry)
    for row in read.to_dicts():
        table, item = row["table"], row["item"]
        concepts = [
            entry["concept"]
            for entry in by_name.get((table, item), ())
            if entry.get("detail") in (None, row["detail"])
        ] or [row["concept"]]
        used = [concept for concept in concepts if concept in in_use]
        if row["fate"] or not used:
            fate = row["fate"] or ("concept not in use" if concepts[0] else "not mapped")
            name = " / ".join(dict.fromkeys(filter(None, [item, row["detail"]]))) or None
            unread.append((table, concepts[0], None if concepts[0] else name, fate, row["rows"]))
            continue
        expected.update({(table, concept): row["rows"] * used.count(concept) for concept in used})
        if item is None or (table, item, row["detail"]) not in seen:
            first_uses[table, used[0]] += row["rows"] * used.count(used[0])
        seen.add((table, item, row["detail"]))
    queried = []
    for table, concept, fate, rows in fates.sort(pl.all()).rows():
        first_uses[table, concept] -= (own := min(rows, first_uses[table, concept]))
        queried += [(table, concept, None, fate, own), (DERIVED, concept, None, fate, rows - own)]
    ledger = _with_rare_items_merged(pl.DataFrame(unread + queried, _SCHEMA, orient="row"))
    return ledger, _check_totals(expected, fates)


def _check_totals(expected: Counter[tuple[str, str]], fates: pl.DataFrame) -> Check:
    accounted = Counter[tuple[str, str]]()
    for table, concept, _, rows in fates.remove(origin=DERIVED).rows():
        accounted[table, concept] += rows
    faults = [
        f"{concept} has {expected[table, concept]:,} rows in {table}, "
        f"but {accounted[table, concept]:,} fates"
        for table, concept in sorted(expected.keys() | accounted.keys())
        if expected[table, concept] != accounted[table, concept]
    ]
    detail = "; ".join(faults) or "each row has one fate"
    return Check("fates_add_up", not faults, detail, True, "This is a fault in icuflow.")


def _with_rare_items_merged(entries: pl.DataFrame) -> pl.DataFrame:
    entries = entries.sort("rows", "item", descending=[True, False])
    place = pl.col("item").cum_count().over("table", "fate")
    # A rare item could be free text about one patient.
    is_common = (place <= _UNMAPPED_SHOWN) & (pl.col("rows") >= FEWEST)
    return (
        entries.with_columns(item=pl.when(is_common).then("item"))
        .group_by("table", "concept", "item", "fate")
        .agg(pl.col("rows").sum())
        .filter(pl.col("rows") > 0)
        .sort(
            "table",
            "concept",
            "rows",
            "fate",
            "item",
            descending=[False, False, True, False, False],
            nulls_last=True,
        )
    )


def shown_ledger(ledger: pl.DataFrame) -> Rows:
    """As text. Small entries are pooled, with the rows that were kept apart from the others."""
    entries, pools = [], []
    for fate, part in {
        "kept": ledger.filter(fate="kept"),
        "left out": ledger.remove(fate="kept"),
    }.items():
        rows = sorted(part.rows(), key=lambda row: row[3] == "not mapped")  # the first to be pooled
        alone, rest = pooled(rows, lambda rows: sum(row[-1] for row in rows) >= FEWEST)
        entries += alone
        pools += [("", "smaller entries", None, fate, sum(row[-1] for row in rest))] * bool(rest)
    return [
        {"table": table, "concept or item": concept or item or "other items", "fate": fate}
        | {"rows": shown(count)}
        for table, concept, item, fate, count in [
            *filter(set(entries).__contains__, ledger.rows()),
            *pools,
        ]
    ]


def check_losses(
    ledger: pl.DataFrame, concepts: list[str], may_be_empty: Container[str] = ()
) -> list[Check]:
    totals = {name: Counter[str]() for name in concepts}
    for concept, fate, rows in ledger["concept", "fate", "rows"].rows():
        if concept in totals:
            totals[concept][fate] += rows
    empty = ", ".join(
        n for n, total in totals.items() if not total["kept"] and n not in may_be_empty
    )
    losses, causes = [], set()
    for name, total in totals.items():
        faults = Counter({fate: total[fate] for fate in _FAULTS})
        if (share := faults.total() / max(1, faults.total() + total["kept"])) > _MOST_DROPPED:
            [(cause, _)] = faults.most_common(1)
            losses.append(f"{name} ({share:.0%}, mostly {cause})")
            causes.add(cause)
    return [
        Check(
            "concepts_have_values",
            not empty,
            f"no value for: {empty}" if empty else "every concept has values",
            remedy="The files hold no valid row of it, so it is no input. If they should, look "
            "for it among the ledger's items that are not mapped.",
        ),
        Check(
            "few_values_dropped",
            not losses,
            f"over {_MOST_DROPPED:.0%} of values dropped for: {', '.join(losses)}"
            if losses
            else f"no concept lost over {_MOST_DROPPED:.0%} of its values",
            remedy=" ".join(f"{_FAULTS[cause]}." for cause in sorted(causes)),
        ),
    ]
