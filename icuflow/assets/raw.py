"""Raw tables as source assets, versioned by their content."""

from contextlib import suppress

import dagster as dg

from icuflow.errors import UserError
from icuflow.store.step import RawTable, Step
from icuflow.store.workspace import Workspace

_VERSION_TAG = "dagster/data_version"


def key_of(node: Step | RawTable) -> dg.AssetKey:
    return dg.AssetKey.from_user_string(node.name)


def _metadata(table: RawTable, version: str) -> dict[str, int | str]:
    files = table.locate()
    return {"sha256": version, "files": len(files), "bytes": sum(f.stat().st_size for f in files)}


def source_asset(table: RawTable, workspace: Workspace) -> dg.SourceAsset:
    @dg.observable_source_asset(
        key=key_of(table),
        group_name="raw",
        description="A table as downloaded. It is only read, and its version is its SHA-256.",
    )
    def observe() -> dg.ObserveResult:
        version = workspace.raw_version(table)
        return dg.ObserveResult(
            data_version=dg.DataVersion(version), metadata=_metadata(table, version)
        )

    return observe


def report_new_versions(
    instance: dg.DagsterInstance, workspace: Workspace, tables: list[RawTable]
) -> None:
    """The UI's "Materialize all" leaves source assets out, so runs and the sensor observe them."""
    for table in tables:
        with suppress(UserError):  # the step that reads a missing file says so
            version = workspace.raw_version(table)
            records = instance.fetch_observations(key_of(table), limit=1).records
            latest = records[0].asset_observation if records else None
            if latest is None or latest.tags.get(_VERSION_TAG) != version:
                tags = {_VERSION_TAG: version, f"{_VERSION_TAG}_is_user_provided": "true"}
                metadata = _metadata(table, version)
                instance.report_runless_asset_event(
                    dg.AssetObservation(key_of(table), metadata=metadata, tags=tags)
                )
