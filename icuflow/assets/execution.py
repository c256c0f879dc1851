"""Materialises assets in this process, into the same history that the UI shows."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from sqlalchemy.exc import DatabaseError

from icuflow.assets.definitions import definitions_of
from icuflow.assets.home import JOB, Home
from icuflow.assets.listener import Listener
from icuflow.assets.raw import key_of
from icuflow.errors import StepFailed
from icuflow.store.step import Step
from icuflow.workflow.plan import Plan


@contextmanager
def open_instance(home: Home) -> Iterator[dg.DagsterInstance]:
    home.install()
    # Dagster takes the file's path as a pattern. With no match, it would turn telemetry on.
    config = glob.escape(str(home.config))
    try:
        with home.creating():  # two processes that create the databases at once would collide
            instance = dg.DagsterInstance.from_config(str(home.folder), config)
        with instance:
            yield instance
    except DatabaseError as error:
        raise StepFailed(
            f"Dagster cannot keep its history: {error.orig}. If the disk is not full, "
            f"delete {home.folder}. That loses the history, but no output."
        ) from None


def materialise(plan: Plan, steps: list[Step], home: Home, listener: Listener) -> bool:
    """Returns whether Dagster saw the run succeed."""
    job = definitions_of(plan, listener).resolve_job_def(JOB)
    with open_instance(home) as instance:
        result = job.execute_in_process(
            instance=instance,
            asset_selection=[key_of(step) for step in steps],
            raise_on_error=False,
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        )
    if any(
        event.step_failure_data.error_source
        and event.step_failure_data.error_source.name == "INTERRUPT"
        for event in result.get_step_failure_events()
    ):
        raise KeyboardInterrupt
    return result.success
