"""An asset for each step of a study, with the job, the schedule and the sensor."""

import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import dagster as dg

from icuflow.assets.automation import schedules, source_sensor
from icuflow.assets.home import JOB
from icuflow.assets.listener import Listener
from icuflow.assets.metadata import declared_schema, description_of, output_metadata
from icuflow.assets.raw import key_of, source_asset
from icuflow.assets.session import Session, session_resource
from icuflow.files import digest_of
from icuflow.store.builder import BrokenRule
from icuflow.store.code import code_digests
from icuflow.store.step import Check, Step, raw_tables
from icuflow.workflow.plan import Plan


def _check_result(check: Check) -> dg.AssetCheckResult:
    severity = dg.AssetCheckSeverity.ERROR if check.is_hard else dg.AssetCheckSeverity.WARN
    return dg.AssetCheckResult(
        check_name=check.name, passed=check.passed, severity=severity, description=check.message
    )


def _asset(step: Step) -> dg.AssetsDefinition:
    description, secret = description_of(step), os.environ.get("ICUFLOW_SECRET")
    if secret and step.output.endswith("/report.html"):
        description = (
            f"[Open the report](/{secret}/reports/{step.name.split('/')[1]}). {description}"
        )
    spec = dg.AssetSpec(
        key_of(step),
        deps=[key_of(parent) for parent in step.parents],
        description=description,
        group_name=step.layer,
        # With the settings in it, the UI marks an asset as out of date exactly when the store does.
        code_version=digest_of([code_digests(step), step.call.settings])[:16],
        kinds={"duckdb"} if step.sql else {"python"},
        metadata=declared_schema(step),
    )

    @dg.multi_asset(
        name=re.sub(r"\W", "_", step.name.replace("/", "__")),
        specs=[spec],
        check_specs=[dg.AssetCheckSpec(name, asset=spec.key) for name in step.all_checks],
        required_resource_keys={"session"},
        pool="gpu" if step.needs.gpu else None,
    )
    def materialise(
        context: dg.AssetExecutionContext,
    ) -> Iterator[dg.MaterializeResult | dg.AssetCheckResult]:
        session: Session = context.resources.session
        try:
            was_built = session.bring_up_to_date(step, context.log)
        except BrokenRule as error:
            yield _check_result(error.check)
            raise
        workspace = session.builder.workspace
        manifest = workspace.manifest(step)
        yield dg.MaterializeResult(
            data_version=dg.DataVersion(manifest.version),
            metadata=output_metadata(step, manifest, workspace.root, was_built),
            check_results=[_check_result(check) for check in manifest.summary.checks],
        )
        session.home.note_reported(step)

    return materialise


def definitions_of(plan: Plan, listener: Listener) -> dg.Definitions:
    workspace = plan.workspace()
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        sources = [source_asset(table, workspace) for table in raw_tables(plan.steps)]
    assets = [_asset(step) for step in plan.steps]
    job = dg.define_asset_job(
        JOB,
        dg.AssetSelection.assets(*assets),
        description="Rebuilds what is out of date, and nothing else.",
    )
    return dg.Definitions(
        assets=[*sources, *assets],
        jobs=[job],
        schedules=schedules(plan),
        sensors=[source_sensor(plan)],
        resources={"session": session_resource(plan, listener)},
        # A process per step would cost seconds each, most of it in imports.
        executor=dg.in_process_executor,
    )


@dg.definitions
def served() -> dg.Definitions:
    """What `icuflow ui` loads. Each run loads it afresh, and so sees the study as it is then."""
    return definitions_of(Plan.load(Path(os.environ["ICUFLOW_STUDY"])), Listener())
