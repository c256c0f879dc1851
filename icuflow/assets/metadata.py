"""What the UI shows of a step and its output. It holds aggregates only."""

from pathlib import Path
from typing import Any

import dagster as dg

from icuflow import sql
from icuflow.pipeline.small_cells import FEWEST
from icuflow.store.manifest import Manifest
from icuflow.store.step import Rows, Step


def description_of(step: Step) -> str:
    queries = [
        f"`{name}.sql`\n```sql\n{sql.text(name)}```" for name in step.sql if name != "macros"
    ]
    return "\n\n".join([step.description, *queries])


def declared_schema(step: Step, found: dict[str, str] | None = None) -> dict[str, Any]:
    """Before the first run, the declared columns. After it, those `found`, with their types."""
    declared = step.main_schema.columns if step.main_schema else {}
    types = found or {name: kind for name, (kind, _) in declared.items()}
    columns = [dg.TableColumn(n, kind, declared.get(n, ("", None))[1]) for n, kind in types.items()]
    return {"dagster/column_schema": dg.TableSchema(columns)} if columns else {}


def output_metadata(step: Step, manifest: Manifest, root: Path, was_built: bool) -> dict[str, Any]:
    main_file = manifest.files.get(step.output, {})
    metadata = manifest.summary.facts | declared_schema(step, main_file.get("schema"))
    # A count of predictions would give away the size of a split that is too small to show.
    if main_file.get("rows", 0) >= FEWEST and step.layer != "results":
        metadata["dagster/row_count"] = main_file["rows"]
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
