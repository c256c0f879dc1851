"""The sections on what was read: the checks' notes, and each source's ledger."""

from pathlib import Path

import polars as pl

from icuflow.pipeline.report.blocks import Section, Table
from icuflow.pipeline.sources.ledger import shown_ledger
from icuflow.store.manifest import read_manifest


def notes(outputs: list[Path]) -> Section:
    """Of these outputs, and of every step on the way to them."""
    found = {
        name: step["notes"]
        for output in outputs
        for name, step in read_manifest(output).lineage["steps"].items()
        if "notes" in step
    }
    lines = [f"{name}: {note}" for name in sorted(found) for note in found[name]]
    return Section("Notes on the data", list(lines))


def ledgers(events: dict[str, Path]) -> Section:
    blocks: list[str | Table] = [
        "The fate of every row in the tables of measurements. In a table with a column for each "
        "item, a row is one value. The commonest items that no concept reads are named."
    ]
    for source, path in events.items():
        ledger = pl.read_parquet(path.with_stem("ledger"), glob=False)
        rows = [list(row.values()) for row in shown_ledger(ledger)]
        caption = f"{source}. Its ledger.parquet has the smaller entries one by one."
        header = ["Table", "Concept or item", "Fate", "Rows"]
        blocks.append(Table(f"ledger-{source}", caption, header, rows, 3, is_folded=True))
    return Section("Appendix: the ledger", list(blocks))
