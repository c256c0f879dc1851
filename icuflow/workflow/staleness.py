"""Marks the reports and bundles that no longer follow from their study, and unmarks the others."""

import re
from contextlib import suppress
from pathlib import Path

from icuflow.errors import UserError
from icuflow.files import replacing
from icuflow.store.builder import describe
from icuflow.store.manifest import read_manifest
from icuflow.store.step import with_ancestors
from icuflow.store.workspace import Workspace
from icuflow.workflow.plan import Plan

_MARK = "OUT-OF-DATE.txt"
_WHY = "Its study, data or code have changed since, or a run has not finished. Run the study again."
_STALE_BUNDLE = f"This bundle is out of date. {_WHY}"
_BANNER = f'<p class="warning" id="out-of-date"><b>This report is out of date.</b> {_WHY}</p>'


def mark_stale_outputs(plan: Plan, workspace: Workspace) -> None:
    """Call it while holding the workspace's lock. It leaves alone what it cannot write to."""
    reports = list(workspace.root.glob("tasks/*/report.html"))
    for path in [
        *reports,
        *(x.parent for x in workspace.root.glob("tasks/*/models/*/bundle.json")),
    ]:
        with suppress(OSError, ValueError):
            is_stale = not _is_current(plan, workspace, path)
            if path in reports:
                _mark_report(workspace, path, is_stale)
            elif not is_stale:
                (path / _MARK).unlink(missing_ok=True)
            elif not (path / _MARK).exists():
                (path / _MARK).write_text(f"{_STALE_BUNDLE}\n")


def mark_unless_busy(plan: Plan, workspace: Workspace) -> None:
    """A run that holds the workspace does this itself."""
    with suppress(OSError):
        if workspace.about:
            workspace.unless_busy(lambda: mark_stale_outputs(plan, workspace))


def why_stale(bundle: Path) -> str | None:
    """In its workspace, the study is asked. A copy knows what was found before it was made."""
    bundle = bundle.resolve()
    if (bundle.parent / "bundle.json").exists():  # a member of an ensemble
        bundle = bundle.parent
    for root in bundle.parents[3:4]:
        with suppress(UserError, OSError):  # its study cannot be read, or is another user's
            about = Workspace(root).about
            # A study may name code to import, so one that came from elsewhere is not opened.
            if about.get("last_run_in") == str(root):
                plan = Plan.load(root / about["study"])
                return None if _is_current(plan, Workspace(root), bundle) else _STALE_BUNDLE
    return _STALE_BUNDLE if (bundle / _MARK).exists() else None


def _is_current(plan: Plan, workspace: Workspace, output: Path) -> bool:
    with suppress(UserError):  # a raw file is gone
        for step in plan.steps:
            if workspace.path(step) == output:
                return workspace.survey(with_ancestors([step]))[step].is_current
    return False


def _mark_report(workspace: Workspace, report: Path, is_stale: bool) -> None:
    page = report.read_text(encoding="utf-8")
    if ('id="out-of-date"' in page) == is_stale:
        return
    manifest, name = read_manifest(report), report.relative_to(workspace.root).as_posix()
    was_whole = describe(report)["sha256"] == manifest.files[name]["sha256"]
    page = re.sub(r'<p class="warning" id="out-of-date">.*?</p>', "", page)
    with replacing(report) as partial:
        partial.write_text(page.replace("<h1>", _BANNER * is_stale + "<h1>", 1), encoding="utf-8")
    if was_whole:  # the banner is no damage, and no new content
        manifest.files[name] = describe(report) | {"digest": manifest.files[name]["digest"]}
        manifest.write(report)
