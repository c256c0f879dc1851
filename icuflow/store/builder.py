"""Runs one step and publishes what it wrote."""

import os
import shutil
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from icuflow import files
from icuflow.errors import UserError
from icuflow.store.manifest import Manifest, Recipe, library_versions, manifest_path
from icuflow.store.step import (
    Build,
    Check,
    Progress,
    RawTable,
    Resources,
    Step,
    Summary,
    raw_tables,
    with_ancestors,
)
from icuflow.store.workspace import Workspace

_PUBLISHED = "published"


class BrokenRule(UserError):
    def __init__(self, check: Check) -> None:
        super().__init__(f"The check {check.name} failed: {check.message}")
        self.check = check


@dataclass(frozen=True)
class Builder:
    """Use it only while holding the workspace's lock."""

    workspace: Workspace
    resources: Resources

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

    def _build(self, step: Step, progress: Progress) -> None:
        started = time.monotonic()
        stamps = _stamps(step)
        recipe = self.workspace.recipe(step)
        temporary = self.workspace.temporary / files.digest_of(step.name)[:16]
        shutil.rmtree(temporary, ignore_errors=True)
        draft, scratch = temporary / "draft", temporary / "scratch"
        out = draft / step.output
        (out.parent if out.suffix else out).mkdir(parents=True)
        scratch.mkdir()
        if threads := self.resources.threads:  # Polars reads this once, when it is first imported
            os.environ.setdefault("POLARS_MAX_THREADS", str(threads))
        resume = self._resume_folder(step, recipe)
        build = Build(
            **vars(self.resources), out=out, scratch=scratch, resume=resume, progress=progress
        )
        try:
            inputs = {role: self._paths(given) for role, given in step.call.inputs.items()}
            helpers = {role: resolve_name(name) for role, name in step.call.helpers.items()}
            function = resolve_name(step.call.function)
            summary: Summary = function(build, **inputs, **helpers, **recipe.settings)
            if _stamps(step) != stamps:
                raise UserError(f"{', '.join(stamps)} changed while being read. Run again.")
            _enforce(summary.checks)
            written = sorted(path for path in draft.rglob("*") if path.is_file())
            published = {path.relative_to(draft).as_posix(): describe(path) for path in written}
            summary.checks.extend(_enforce(_check_schemas(step, draft, published)))
            self._publish(step, draft, published)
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
        if resume.exists():
            (resume / _PUBLISHED).touch()
        self.workspace.forced(step).unlink(missing_ok=True)

    def _paths(self, given: Step | RawTable | Mapping[str, Step | RawTable]) -> Any:
        if isinstance(given, Mapping):
            return {name: self._paths(member) for name, member in given.items()}
        return given.locate() if isinstance(given, RawTable) else self.workspace.root / given.output

    def _resume_folder(self, step: Step, recipe: Recipe) -> Path:
        settings = {k: v for k, v in recipe.settings.items() if k not in step.additive}
        parents = step.given_as(role for role in step.call.inputs if role not in step.additive)
        key = files.digest_of([recipe.code, settings, [recipe.inputs[p.name] for p in parents]])
        folder = self.workspace.resume(step) / key
        # Whoever deletes a finished output wants its work done again.
        was_deleted = (folder / _PUBLISHED).exists() and not self.workspace.stored_manifest(step)
        for outdated in set(folder.parent.glob("*")) - (set() if was_deleted else {folder}):
            shutil.rmtree(outdated)
        return folder

    def _publish(self, step: Step, draft: Path, names: Iterable[str]) -> None:
        """Until the new manifest follows, the old one disowns these files: a kill is safe."""
        previous, output = self.workspace.stored_manifest(step), self.workspace.root / step.output
        outdated = {self.workspace.root / name for name in (previous.files if previous else ())}
        for name in names:
            target = self.workspace.root / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if target != output:  # it may have been another step's output before
                outdated.add(manifest_path(target))
            outdated.discard((draft / name).replace(target))
        for path in outdated:
            path.unlink(missing_ok=True)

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


def _enforce(checks: list[Check]) -> list[Check]:
    for check in checks:
        if check.is_hard and not check.passed:
            raise BrokenRule(check)
    return checks


def _check_schemas(step: Step, draft: Path, described: dict[str, dict[str, Any]]) -> list[Check]:
    if not step.schemas:
        return []
    from icuflow.store.parquet import count_bad_keys

    faults, repeats = [], []
    for name, schema in step.schemas.items():
        file = Path(step.output).with_name(name)
        if schema.is_optional and file.as_posix() not in described:
            continue
        faults += [f"{name}: {x}" for x in schema.faults(described[file.as_posix()]["schema"])]
        if not faults and schema.key and (count := count_bad_keys(draft / file, schema.key)):
            origin = ", ".join(parent.name.rpartition("/")[2] for parent in step.parents)
            repeats.append(f"{count:,} rows from {origin} have an empty or repeated {schema.key}")
    return [
        Check(
            "matches_schema", not faults, "; ".join(faults) or "every column is as declared", True
        ),
        Check("key_is_unique", not repeats, "; ".join(repeats) or "no key is repeated", True),
    ]


def _stamps(step: Step) -> dict[str, str]:
    return {table.name: files.stamp(table.locate()) for table in raw_tables([step])}


def describe(path: Path) -> dict[str, Any]:
    files.flush(path)
    checksum = files.sha256(path)
    described = {
        "digest": checksum,
        "sha256": checksum,
        "bytes": path.stat().st_size,
        "modified_ns": path.stat().st_mtime_ns,
    }
    if path.suffix == ".parquet":
        from icuflow.store.parquet import describe_parquet

        # Parquet's bytes vary with row order and thread count, so its rows are the content.
        content = describe_parquet(path)
        described |= {"rows": content["rows"], "schema": content["schema"]}
        described["digest"] = files.digest_of(content)
    return described
