"""Runs a study, or says what a run would do."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from icuflow.assets.home import Home
from icuflow.assets.listener import Listener
from icuflow.errors import StepFailed, UserError
from icuflow.store.manifest import Manifest
from icuflow.store.step import Step, raw_tables
from icuflow.store.workspace import Status
from icuflow.workflow.plan import Plan
from icuflow.workflow.staleness import mark_unless_busy


@dataclass(frozen=True)
class Result:
    """Steps by name."""

    built: list[str]
    up_to_date: list[str]


class Recorder(Listener):
    def __init__(self) -> None:
        self.built: list[str] = []
        self.failures: dict[str, Exception] = {}

    def finished(self, step: Step, manifest: Manifest, was_built: bool) -> None:
        if was_built:
            self.built.append(step.name)

    def failed(self, step: Step, error: Exception) -> None:
        self.failures[step.name] = error


def run(
    study: str | Path,
    task: str | None = None,
    until: str | None = None,
    force: str | Iterable[str] = (),
) -> Result:
    """Rebuild what is out of date, and the steps that `force` names.

    Raises UserError or StepFailed once all that can run has run.
    """
    plan = Plan.load(Path(study))
    forced = [force] if isinstance(force, str) else force
    return run_steps(plan, plan.select(task, until), Recorder(), forced)


def status(study: str | Path, task: str | None = None) -> dict[str, Status]:
    """By step: its `state` ("up to date", "will run" or "may run"), `reasons` and `notes`."""
    plan = Plan.load(Path(study))
    workspace = plan.workspace()
    mark_unless_busy(plan, workspace)
    return {step.name: found for step, found in workspace.prepare(plan.select(task)).items()}


def run_steps(plan: Plan, steps: list[Step], recorder: Recorder, force: Iterable[str]) -> Result:
    forced = [plan.step_named(name) for name in force]
    if beyond := [step.name for step in forced if step not in steps]:
        raise UserError(f"force: {beyond[0]} is not among the steps of this run.")
    workspace = plan.claim_workspace()
    for step in forced:
        with workspace.locked(recorder.waiting):
            workspace.force(step)
    mark_unless_busy(plan, workspace)
    home = Home(workspace)
    due: dict[Step, None] = {}
    for step, found in workspace.prepare(steps).items():
        follows_due = any(parent in due for parent in step.parents)
        if follows_due or not found.is_current or not home.has_reported(step):
            due[step] = None
    if due:
        with ThreadPoolExecutor() as hashing:  # side by side, and while Dagster loads
            for table in raw_tables(due):
                hashing.submit(workspace.raw_version, table)
            from icuflow.assets.execution import materialise

        has_succeeded = materialise(plan, list(due), home, recorder)
        _raise_failures(recorder.failures)
        if not has_succeeded:
            raise StepFailed("Dagster could not finish the run. `icuflow ui` shows its log.")
    return Result(recorder.built, [step.name for step in steps if step.name not in recorder.built])


def _raise_failures(failures: dict[str, Exception]) -> None:
    if failures:
        are_mistakes = all(isinstance(error, UserError) for error in failures.values())
        message = "\n".join(f"{name}: {error}" for name, error in failures.items())
        raise UserError(message) if are_mistakes else StepFailed(message)
