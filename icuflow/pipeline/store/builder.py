"""Runs one step and publishes what it wrote."""

import os
import pkgutil
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from icuflow import files
from icuflow.errors import UserError
from icuflow.pipeline.store.manifest import Manifest, Recipe, library_versions, manifest_path
from icuflow.pipeline.store.step import (
    Build,
    Check,
    Progress,
    RawTable,
    Step,
    Summary,
    raw_tables,
    with_ancestors,
)
from icuflow.pipeline.store.workspace import Workspace
from icuflow.pipeline.study import Study


class BrokenRule(UserError):
    def __init__(self, check: Check) -> None:
        super().__init__(f"The check {check.name} failed: {check.message}")
        self.check = check


@dataclass(frozen=True)
class Builder:
    """Use it only while holding the workspace's lock."""

    workspace: Workspace
    study: Study
    """For where and with what the steps may run, which is no part of their recipes."""

    def bring_up_to_date(self, step: Step, progress: Progress) -> bool:
        """Build the step unless it is up to date. Returns whether it was built."""
        statuses = self.workspace.survey(with_ancestors([step]))
        is_current = statuses.pop(step).is_current
        if behind := [s.name for s, status in statuses.items() if not status.is_current]:
            raise UserError(f"{step.name} needs {behind[0]}, which is out of date. Run it too.")
        if not is_current:
            self._build(step, progress)
            return True
        # A changed file that led to equal content leaves the output as it is, with a new origin.
        manifest = self.workspace.manifest(step)
        lineage = self._lineage(step, manifest.recipe, manifest.libraries, manifest.summary)
        if lineage != manifest.lineage:
            self.workspace.record(step, replace(manifest, lineage=lineage))
        return False

    def build_into(self, out: Path, scratch: Path, resume: Path, progress: Progress) -> Build:
        study = self.study
        if study.threads:  # Polars reads this once, when it is first imported
            os.environ.setdefault("POLARS_MAX_THREADS", str(study.threads))
        cluster = study.cluster.model_dump() if study.cluster else None
        return Build(
            out, scratch, resume, study.memory_gb, study.threads, progress, study.folder, cluster
        )

    def _build(self, step: Step, progress: Progress) -> None:
        started = time.monotonic()
        stamps = _stamps(step)
        recipe = self.workspace.recipe(step)
        temporary = self.workspace.internal / "temporary"
        shutil.rmtree(temporary, ignore_errors=True)
        draft, scratch = temporary / "draft", temporary / "scratch"
        out = draft / step.output
        (out.parent if out.suffix else out).mkdir(parents=True)
        scratch.mkdir()
        build = self.build_into(out, scratch, self._resume_folder(step, recipe), progress)
        try:
            inputs = {role: self._paths(given) for role, given in step.inputs.items()}
            function = pkgutil.resolve_name(step.function)
            summary: Summary = function(build, **inputs, **recipe.settings)
            if _stamps(step) != stamps:
                raise UserError(f"{', '.join(stamps)} changed while being read. Run again.")
            for check in summary.checks:
                if check.is_hard and not check.passed:
                    raise BrokenRule(check)
            published = self._publish(step, draft)
        finally:
            shutil.rmtree(temporary, ignore_errors=True)
        manifest = Manifest(
            recipe=recipe,
            libraries=library_versions(),
            built_at=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - started, 2),
            files=published,
            summary=summary,
            lineage=self._lineage(step, recipe, library_versions(), summary),
        )
        self.workspace.record(step, manifest)

    def _paths(self, given: Step | RawTable | Mapping[str, Step | RawTable]) -> Any:
        if isinstance(given, Mapping):
            return {name: self._paths(member) for name, member in given.items()}
        return given.locate() if isinstance(given, RawTable) else self.workspace.root / given.output

    def _resume_folder(self, step: Step, recipe: Recipe) -> Path:
        settings = {k: v for k, v in recipe.settings.items() if k not in step.additive}
        parents = step.given_as(role for role in step.inputs if role not in step.additive)
        key = files.digest_of([recipe.code, settings, [recipe.inputs[p.name] for p in parents]])
        folder = self.workspace.internal / "resume" / step.name / key
        for outdated in set(folder.parent.glob("*")) - {folder}:
            shutil.rmtree(outdated)
        return folder

    def _publish(self, step: Step, draft: Path) -> dict[str, dict[str, Any]]:
        """Until the new manifest follows, the old one disowns these files: a kill is safe."""
        written = sorted(path for path in draft.rglob("*") if path.is_file())
        described = {path.relative_to(draft).as_posix(): _describe(path) for path in written}
        previous, output = self.workspace.stored_manifest(step), self.workspace.root / step.output
        outdated = {self.workspace.root / name for name in (previous.files if previous else ())}
        outdated |= {path for path in output.rglob("*") if path.is_file()} - {manifest_path(output)}
        for name in described:
            target = self.workspace.root / name
            target.parent.mkdir(parents=True, exist_ok=True)
            outdated.discard((draft / name).replace(target))
        for path in outdated:
            path.unlink(missing_ok=True)
        return described

    def _lineage(
        self, step: Step, recipe: Recipe, libraries: dict[str, str], summary: Summary
    ) -> dict[str, dict[str, Any]]:
        raw = {table.name: recipe.inputs[table.name] for table in raw_tables([step])}
        steps: dict[str, Any] = {}
        for parent in step.parents:
            if isinstance(parent, Step):
                inherited = self.workspace.manifest(parent).lineage
                raw |= inherited["raw"]
                steps |= inherited["steps"]
        code = files.digest_of(recipe.code)[:16]
        steps[step.name] = {"code": code, "libraries": libraries, "settings": recipe.settings}
        if summary.notes:
            steps[step.name]["notes"] = summary.notes
        return {"raw": raw, "steps": steps}


def _stamps(step: Step) -> dict[str, str]:
    return {table.name: files.stamp(table.locate()) for table in raw_tables([step])}


def _describe(path: Path) -> dict[str, Any]:
    files.flush(path)
    checksum = files.sha256(path)
    described = {
        "digest": checksum,
        "sha256": checksum,
        "bytes": path.stat().st_size,
        "modified_ns": path.stat().st_mtime_ns,
    }
    if path.suffix == ".parquet":
        from icuflow.pipeline.database import describe_parquet

        # Parquet's bytes vary with row order and thread count, so its rows are the content.
        content = describe_parquet(path)
        described |= {"rows": content["rows"], "schema": content["schema"]}
        described["digest"] = files.digest_of(content)
    return described
