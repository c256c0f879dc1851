"""Makes docs/tables.md from the declared schemas. `make tables` writes it again."""

from icuflow.outcomes.binary import BINARY
from icuflow.outcomes.forecast import FORECAST
from icuflow.pipeline import schemas
from icuflow.pipeline.evaluation.schemas import ALARMS, ANALYSIS, DESCRIPTION
from icuflow.tasks.icu_mortality.task import LEAKAGE

_INTRODUCTION = """# Tables

The tables in a [workspace](outputs.md). One that does not match is not published.
This page is made from the schemas in the code, by `make tables`.
"""
_COMMON = {n: s for n, s in schemas.COMMON_TABLES.items() if n not in schemas.CODED_TABLES}
_SECTIONS = {
    "Common tables": _COMMON
    | {
        "`, `".join(schemas.CODED_TABLES): schemas.CODED,
        "ledger": schemas.LEDGER,
        "row_counts": schemas.ROW_COUNTS,
    },
    "A task's tables": {
        "examples": schemas.EXAMPLES,
        "partition": schemas.PARTITION,
        "attrition": schemas.ATTRITION,
        "excluded": schemas.EXCLUDED,
        "targets": schemas.TARGETS,
        "hourly": schemas.grid("stay_id", "hour"),
        "observations": schemas.observations("stay_id", "hour"),
        "coverage": schemas.COVERAGE,
        "left_out": schemas.LEFT_OUT,
        "graphs": schemas.nodes("stay_id"),
        "daily": schemas.DAILY,
        "predictions": schemas.PREDICTIONS,
        "metrics": schemas.METRICS,
    },
    "A task's evaluation": DESCRIPTION
    | ANALYSIS
    | BINARY.tables
    | ALARMS
    | FORECAST.tables
    | {"leakage": LEAKAGE},
}


def page():
    lines = [_INTRODUCTION]
    for section, tables in _SECTIONS.items():
        lines.append(f"## {section}\n")
        for name, schema in tables.items():
            key = f" Its key is `{schema.key}`." if schema.key else ""
            more = " A task may add columns." if schema.is_open else ""
            lines += [f"### `{name}`\n", f"A row is {schema.row}.{key}{more}\n"]
            lines += ["| Column | Type | Meaning |", "|---|---|---|"]
            lines += [f"| `{n}` | {kind} | {text} |" for n, (kind, text) in schema.columns.items()]
            lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
