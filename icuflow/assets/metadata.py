"""What the UI shows of a step and its output. Anyone on the host can read it: aggregates only."""

from pathlib import Path
from typing import Any

import dagster as dg

from icuflow import sql
from icuflow.store.manifest import Manifest
from icuflow.store.step import Rows, Step


def description_of(step: Step) -> str:
    queries = [
        f"`{name}.sql`\n```sql\n{sql.text(name)}```" for name in step.sql if name != "macros"
    ]
    return "\n\n".join([step.description, *queries])


def declared_schema(step: Step) -> dict[str, Any]:
    """The UI shows it before the first run."""
    if not (schema := step.schemas.get(Path(step.output).name)):
        return {}
    columns = [dg.TableColumn(name, *about) for name, about in schema.columns.items()]
    return {"dagster/column_schema": dg.TableSchema(columns)}


def output_metadata(step: Step, manifest: Manifest, root: Path, was_built: bool) -> dict[str, Any]:
    metadata: dict[str, Any] = {**manifest.summary.facts}
    main_file = manifest.files.get(step.output, {})
    if "rows" in main_file:
        schema = step.schemas.get(Path(step.output).name)
        meanings = {name: text for name, (_, text) in schema.columns.items()} if schema else {}
        columns = [
            dg.TableColumn(n, kind, meanings.get(n)) for n, kind in main_file["schema"].items()
        ]
        metadata["dagster/row_count"] = main_file["rows"]
        metadata["dagster/column_schema"] = dg.TableSchema(columns)
    for title, rows in manifest.summary.tables.items():
        if rows:
            metadata[title] = _plot(step, rows) if title == "learning curves" else _table(rows)
    return metadata | {
        "path": dg.MetadataValue.path(root / step.output),
        "outcome": "built" if was_built else "up to date",
        "built at": manifest.built_at,
        "seconds to build": manifest.seconds,
        "lineage": dg.MetadataValue.json(manifest.lineage),
    }


def _table(rows: Rows) -> dg.MetadataValue:
    def rounded(value: Any) -> Any:
        return round(value, 4) if isinstance(value, float) else value

    records = [dg.TableRecord({name: rounded(cell) for name, cell in row.items()}) for row in rows]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(n) for n in rows[0]]))


def _plot(step: Step, rows: Rows) -> dg.MetadataValue:
    from matplotlib import rc_context

    from icuflow.pipeline.report.blocks import STYLE, Figure
    from icuflow.pipeline.report.figures import learning_curves

    with rc_context(STYLE):
        figure = Figure("", "", learning_curves({step.name.rpartition("/")[2]: rows}))
    return dg.MetadataValue.md(f"![learning curves]({figure.address})")
