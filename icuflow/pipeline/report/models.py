"""The sections on how the models were trained, and what they rely on."""

from typing import Any

from icuflow.pipeline.report import figures, forecast_figures
from icuflow.pipeline.report.blocks import Figure, Section, Table, estimate


def training(findings: dict[str, dict[str, Any]]) -> Section:
    section = Section("Training")
    if curves := {model: found["curves"] for model, found in findings.items() if found["curves"]}:
        drawing = figures.learning_curves(curves)
        section.blocks.append(Figure("learning-curves", "One colour for each seed.", drawing))
    for model, found in findings.items():
        if "eigenvalues" in found:
            caption = f"What set the heads and depth of {model}, and where its heads came to look."
            section.blocks.append(
                Figure(f"{model}-design", caption, forecast_figures.design(found))
            )
    return section


def explanations(found: dict[str, dict[str, Any]]) -> Section:
    found = {model: about for model, about in found.items() if about["patients"]}
    if not found:
        return Section("Explanations")
    lines = [
        [model, row["deleted"], *(estimate(row[rank]) for rank in ("highest", "middle", "lowest"))]
        for model, about in found.items()
        for row in about["deletions"]
    ]
    header = ["Model", "Deleted", "Ranked highest", "In the middle", "Ranked lowest"]
    return Section(
        "Explanations",
        [
            "Over up to 200 test patients. These describe the models' behaviour, not causes.",
            Figure(
                "importance",
                "Each variable's share of all contributions.",
                figures.importance(found),
            ),
            Table(
                "deletions",
                "The mean absolute change in the logit when inputs are deleted. An explanation is "
                "faithful if what it ranks highest matters most.",
                header,
                lines,
                2,
            ),
        ],
    )
