"""Puts the report together: the answer first, then what a reviewer asks for."""

from pathlib import Path
from typing import Any

import polars as pl
from matplotlib import rc_context

from icuflow.files import read_json
from icuflow.pipeline.evaluation.results import beside, withheld
from icuflow.pipeline.report import cohorts as about_cohorts
from icuflow.pipeline.report import data_notes, methods, models, performance
from icuflow.pipeline.report.alarms import alarms
from icuflow.pipeline.report.blocks import STYLE
from icuflow.pipeline.report.rendering import render
from icuflow.pipeline.report.results import Presentation, Results, TaskSection
from icuflow.pipeline.splits.partition import OWN_SPLITS
from icuflow.pipeline.step_settings import Wording
from icuflow.store.manifest import read_manifest
from icuflow.store.step import Build, Summary


def write_report(
    build: Build,
    predictions: Path,
    comparators: Path | None,
    evaluation: dict[str, Path],
    examples: dict[str, Path],
    partition: Path,
    bundles: dict[str, Path],
    explanations: dict[str, Path],
    events: dict[str, Path],
    row_counts: dict[str, Path],
    name: str,
    presentation: Presentation,
    outputs: list[str],
    wording: Wording,
    task_section: TaskSection | None,
    task: dict[str, Any],
    source_titles: dict[str, str],
    model_titles: dict[str, str],
    bases: dict[str, str],
) -> Summary:
    # The manifests say which tables are current, whatever else lies in the folder.
    files = [
        path.with_name(Path(file).name)
        for path in (predictions, *evaluation.values())
        for file in read_manifest(path).files
    ]
    tables = {file.stem: pl.read_parquet(file, glob=False) for file in files if file != predictions}
    scores = []
    if comparators and len(read_manifest(comparators).files) > 1:
        bedside = pl.read_parquet(beside(comparators, "metrics"), glob=False)
        scores = bedside["model"].unique(maintain_order=True).to_list()
        of_models = tables["metrics"].remove(pl.col("model").is_in(scores))
        tables["metrics"] = pl.concat([of_models, bedside])
    tables["metrics"] = withheld(tables["metrics"])
    own = sorted(set(bundles) - set(bases), key=lambda model: (model != "ensemble", model))
    results, sources = (
        Results(presentation, wording, outputs, task["source"], tables, own, bases, scores),
        [task["source"], *task["external"]],
    )
    described = {model: read_json(bundles[model] / "bundle.json") for model in sorted(bundles)}
    findings = {m: read_json(bundles[m] / "findings.json") for m in own if m != "ensemble"}
    given_splits = read_manifest(partition).summary.facts.get("split") == OWN_SPLITS

    exports = build.out.with_name("exports")
    exports.mkdir()
    with rc_context(STYLE):
        sections = [
            about_cohorts.cohorts(results, {source: examples[source] for source in sources}),
            about_cohorts.measurements(results),
            data_notes.notes([predictions, *row_counts.values()]),
            performance.performance(results, results.source),
            alarms(results, sources, task.get("silence_hours")),
            models.training(findings),
            performance.subgroups(results, sources),
            *(performance.performance(results, source) for source in task["external"]),
            performance.experiments(results),
            models.explanations({m: read_json(path) for m, path in sorted(explanations.items())}),
            *([task_section(results)] if task_section else []),
            methods.methods(results, task, source_titles, model_titles, described, given_splits),
            methods.provenance(read_manifest(predictions)),
            data_notes.ledgers({source: events[source] for source in sources}),
        ]
    sections = [section for section in sections if section.blocks]
    for block in (block for section in sections for block in section.blocks):
        if not isinstance(block, str):
            block.export(exports)
    page = render(
        "page.html.jinja",
        name=name,
        question=wording["question"],
        lead=results.lead,
        cards=performance.answer(results, sources),
        warning=wording["warning"],
        sections=sections,
    )
    build.out.write_text(page, encoding="utf-8")
    return Summary()
