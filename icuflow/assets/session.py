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
from icuflow.workflow.plan import Plan
from icuflow.workflow.staleness import mark_stale_outputs

_SECONDS_BETWEEN_LOG_LINES = 10
# Dagster records the end of a run just after the run gives up the lock.
_SECONDS_TO_RECORD_AN_END = 10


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
        workspace = plan.claim_workspace()
        home = Home(workspace)
        with workspace.locked(listener.waiting):
            _close_earlier_runs(instance, home)
            (holder := home.holders / run.run_id).touch()
            chosen = [s for s in plan.steps if key_of(s) in (run.asset_selection or [key_of(s)])]
            report_new_versions(instance, workspace, raw_tables(with_ancestors(chosen)))
            mark_stale_outputs(plan, workspace)
            try:
                yield Session(Builder(workspace, plan.study.resources), home, listener)
            finally:
                mark_stale_outputs(plan, workspace)
                with suppress(OSError):
                    holder.write_text("ended")

    return session


def _close_earlier_runs(instance: dg.DagsterInstance, home: Home) -> None:
    """After a kill or a full disk, one would show as running for ever, and keep the GPU's slot.

    Slots are taken only under the workspace's lock, so any that is taken now was left behind.
    """
    for run_id in instance.event_log_storage.get_concurrency_run_ids():
        instance.event_log_storage.free_concurrency_slots_for_run(run_id)
    home.holders.mkdir(exist_ok=True)
    for holder in home.holders.iterdir():
        run, marked = instance.get_run_by_id(holder.name), holder.stat()
        if run and not run.is_finished:
            if marked.st_size and time.time() - marked.st_mtime < _SECONDS_TO_RECORD_AN_END:
                continue
            instance.report_run_failed(run, "It was stopped. The next run took over.")
        holder.unlink()
