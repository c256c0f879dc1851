"""Writes the page about one patient. It holds their data, so it belongs in the workspace."""

from pathlib import Path
from urllib.parse import quote

import polars as pl

from icuflow.errors import UserError
from icuflow.files import replacing
from icuflow.outcomes.patient import Patient
from icuflow.pipeline.report.rendering import render
from icuflow.pipeline.settings import require_known
from icuflow.training.bundle import Bundle
from icuflow.workflow.plan import Plan


def explain(
    study: str | Path,
    id: str | int,
    task: str | None = None,
    model: str | None = None,
    source: str | None = None,
    threshold: float | None = None,
    origin: str | None = None,
) -> Path:
    """The id is a stay's, or else a person's. By default: the one task, and its ensemble."""
    plan = Plan.load(Path(study))
    task = plan.task_named(task)
    models, workspace = plan.tasks[task], plan.workspace()
    prepared, settings = models.prepared, plan.study.tasks[task]
    if not models.bundles:
        raise UserError(f"tasks.{task}.models: has only bedside scores, so no model to explain.")
    model = model or ("ensemble" if "ensemble" in models.bundles else next(iter(models.bundles)))
    require_known("model", [model], models.bundles)
    require_known("source", [source] if source else [], settings.sources)
    sources = [source] if source else settings.sources
    scored = [models.scores[name][model] for name in sources]
    workspace.require_current(scored, f"icuflow run {study} --task {task}")

    partitions = {name: workspace.path(prepared.partitions[name]) for name in sources}
    source, rows = _find(partitions, str(id))
    patient = Patient(
        Bundle.read(workspace.path(models.bundles[model])),
        rows,
        workspace.path(prepared.values[source]),
        {kind: workspace.path(step) for kind, step in prepared.tensors[source].items()},
        workspace.path(prepared.fitted["scaling"]),
        {name: concept.unit for name, concept in plan.study.concepts.items()},
        next(planned.states for planned in models.planner.sources if planned.name == source),
        [name for name, x in plan.study.concepts.items() if x.state == "treatment"],
        prepared.grid,
        threshold,
        origin,
    )
    data, question = settings.OUTCOME.about_patient(patient), settings.wording()["question"]
    who = {"id": str(id), "source": source, "split": rows[0, "split"], "model": model}
    page = render("patient.html.jinja", question=question, data=data, **who)
    path = workspace.root / f"tasks/{task}/{source}/patients/{model}-{quote(str(id), safe='')}.html"
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
    return path


def _find(partitions: dict[str, Path], wanted: str) -> tuple[str, pl.DataFrame]:
    """The source, and the patient's numbered examples there."""
    found, reasons = {}, []
    for source, partition in partitions.items():
        if (rows := _rows_of(partition, wanted)).height:
            found[source] = rows
        reasons += _rows_of(partition.with_stem("excluded"), wanted)["reason"].to_list()
    if len(found) > 1:
        raise UserError(f"That id is in {' and '.join(found)}. Choose with --source.")
    if not found:
        why = f"It was excluded: {reasons[-1]}." if reasons else "No stay or person has it."
        raise UserError(f"That id is not in the cohort. {why}")
    return found.popitem()


def _rows_of(table: Path, wanted: str) -> pl.DataFrame:
    rows = pl.scan_parquet(table, glob=False).with_row_index("row")
    for key in ("stay_id", "subject_id"):
        if key in rows.collect_schema():
            matches = rows.filter(pl.col(key).cast(pl.String) == wanted.strip()).collect()
            if matches.height:
                break
    return matches
