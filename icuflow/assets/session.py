"""One run's hold on the workspace: its lock, and the calls that bring steps up to date."""

import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import dagster as dg

from icuflow.assets.estimate import Estimate
from icuflow.assets.home import Home
from icuflow.assets.listener import Listener
from icuflow.assets.raw import key_of, report_new_versions
from icuflow.errors import StepFailed, UserError
from icuflow.store.builder import Builder
from icuflow.store.step import Step, raw_tables, with_ancestors
from icuflow.store.workspace import Workspace
from icuflow.workflow.plan import Plan

_SECONDS_BETWEEN_LOG_LINES = 10


@dataclass(frozen=True)
class Session:
    builder: Builder
    home: Home
    listener: Listener

    def bring_up_to_date(self, step: Step, log: dg.DagsterLogManager) -> bool:
        logged_at, estimate = time.monotonic(), Estimate()

        def progress(what: str, share: float) -> None:
            nonlocal logged_at
            text = estimate.describe(what, share, time.monotonic())
            self.listener.progress(step, text, share)
            if time.monotonic() - logged_at > _SECONDS_BETWEEN_LOG_LINES:
                logged_at = time.monotonic()
                log.info(text)

        self.listener.started(step)
        try:
            was_built = self.builder.bring_up_to_date(step, progress)
        except (UserError, StepFailed) as error:
            failure: Exception = error
        except Exception as error:
            failure = self._without_data(step, error)
        else:
            self.listener.finished(step, self.builder.workspace.manifest(step), was_built)
            return was_built
        self.listener.failed(step, failure)
        # Raised out here and unlinked, because Dagster shows every error in the chain.
        failure.__context__ = None
        raise failure

    def _without_data(self, step: Step, error: Exception) -> StepFailed:
        """A library's message may quote a patient's row, so it goes to a private file."""
        details = "".join(traceback.format_exception(error))
        if any(sign in details for sign in ("No space left", "quota exceeded", "File too large")):
            return StepFailed("The disk is full. Make room and run again: finished work is kept.")
        if "OutOfMemory" in type(error).__name__:
            return StepFailed("Out of memory. Raise memory_gb or, on a GPU, lower batch_size.")
        if isinstance(error, OSError) and error.filename:
            return StepFailed(f"{error.strerror}: {error.filename}")
        path = self.builder.workspace.internal / "logs" / f"{step.name}.txt"
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(details)
        return StepFailed(f"{type(error).__name__}. The details are in {path}")


def session_resource(plan: Plan, listener: Listener) -> dg.ResourceDefinition:
    @dg.resource(description="Holds the workspace's lock, so that one run writes at a time.")
    def session(context: dg.InitResourceContext) -> Iterator[Session]:
        instance, run = context.instance, context.run
        assert instance and run
        workspace = Workspace(plan.study.workspace)
        home = Home(workspace)
        with workspace.locked(listener.waiting):
            _close_killed_run(instance, home)
            home.active_run.write_text(run.run_id)
            chosen = [s for s in plan.steps if key_of(s) in (run.asset_selection or [key_of(s)])]
            report_new_versions(instance, workspace, raw_tables(with_ancestors(chosen)))
            yield Session(Builder(workspace, plan.study.resources), home, listener)
            home.active_run.unlink()

    return session


def _close_killed_run(instance: dg.DagsterInstance, home: Home) -> None:
    """It would show as running for ever, and keep the GPU pool's slot."""
    run = home.active_run.exists() and instance.get_run_by_id(home.active_run.read_text())
    if run:
        instance.event_log_storage.free_concurrency_slots_for_run(run.run_id)
        if not run.is_finished:
            instance.report_run_failed(run, "The process was killed. The next run took over.")
