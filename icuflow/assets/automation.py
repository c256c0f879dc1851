"""The schedule, and the sensor on the source folders."""

import json
import time

import dagster as dg

from icuflow.assets.home import JOB
from icuflow.assets.raw import report_new_versions
from icuflow.errors import UserError
from icuflow.files import stamp
from icuflow.store.step import raw_tables
from icuflow.workflow.plan import Plan
from icuflow.workflow.staleness import mark_unless_busy

_BUSY = "Another run is using the workspace."


def schedules(plan: Plan) -> list[dg.ScheduleDefinition]:
    automation = plan.study.automation
    if automation.schedule is None:
        return []

    def unless_busy() -> dg.RunRequest | dg.SkipReason:
        return dg.SkipReason(_BUSY) if plan.workspace().is_busy() else dg.RunRequest()

    try:
        declare = dg.schedule(
            automation.schedule,
            name="scheduled_update",
            job_name=JOB,
            execution_timezone=automation.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
        return [declare(unless_busy)]
    except dg.DagsterInvalidDefinitionError:
        raise UserError(
            "automation: needs a schedule of five cron fields, such as '0 2 * * *', "
            "and a timezone such as 'Europe/Paris'."
        ) from None


def source_sensor(plan: Plan) -> dg.SensorDefinition:
    automation, tables = plan.study.automation, raw_tables(plan.steps)

    @dg.sensor(
        job_name=JOB,
        minimum_interval_seconds=int(min(automation.settle_seconds, 15)),
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Notes new versions of raw files once they have settled. With `watch`, runs.",
    )
    def source_files(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        try:
            files = stamp(path for table in tables for path in table.locate())
        except (UserError, FileNotFoundError) as error:
            return dg.SkipReason(str(error))
        seen = json.loads(context.cursor or "{}")
        # The clock is our own: a copy may keep an old modification time, and a server's may drift.
        if (seen.get("files"), seen.get("watch")) != (files, automation.watch):
            seen = {"files": files, "watch": automation.watch, "since": time.time()}
            context.update_cursor(json.dumps(seen))
        if seen.get("is_handled"):
            return dg.SkipReason("No raw file has changed.")
        if time.time() - seen["since"] < automation.settle_seconds:
            return dg.SkipReason("Waiting for the raw files to settle.")
        workspace = plan.workspace()
        if workspace.is_busy():
            return dg.SkipReason(_BUSY)
        report_new_versions(context.instance, workspace, tables)
        mark_unless_busy(plan, workspace)
        context.update_cursor(json.dumps(seen | {"is_handled": True}))
        if not automation.watch:
            return dg.SkipReason("Versions noted. Set automation.watch to start runs as well.")
        if all(status.is_current for status in workspace.survey(plan.steps).values()):
            return dg.SkipReason("Everything is up to date.")
        return dg.RunRequest()

    return source_files
