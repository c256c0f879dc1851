"""The report's section on the leakage audit."""

import polars as pl

from icuflow.pipeline.report.blocks import Section, Table, estimate
from icuflow.pipeline.report.results import Results, notes


def leakage_section(results: Results) -> Section:
    audit, may_end_early = results.tables["leakage"], results.wording["warning"]
    lasting, everyone = (part.to_dicts() for part in audit.partition_by("cohort"))
    lines = [[rows[0]["cohort"], *map(estimate, rows)] for rows in (lasting, everyone)]
    text = (
        "If a stay may end within the window, as in the Chain-of-Influence paper's cohort of all "
        "first stays, the end of its record hints at how it ended. "
        f"This task's stays {'may end early too' if may_end_early else 'all last to its end'}."
    )
    if lasting[0]["stays"] == everyone[0]["stays"]:
        text += " In this source every first stay lasts, so the two cohorts are one."
    elif lasting[1]["value"] and everyone[1]["value"]:
        added = everyone[1]["value"] - lasting[1]["value"]
        text += f" Taking all first stays changes the same model's AUROC by {added:+.3f}."
    caption = (
        "AUROC of a small LightGBM model under 3-fold cross-validation, on up to 20,000 stays."
    )
    table = Table("leakage", caption, ["Cohort", "Record length alone", "All inputs"], lines)
    return Section(
        "Leakage audit", [text, table, *notes(audit.with_columns(metric=pl.lit("auroc")))]
    )
