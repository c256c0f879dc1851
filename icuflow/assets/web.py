"""The web server's process: Dagster's pages and the tasks' reports on one port, behind the gate."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import click
import uvicorn
from dagster import DagsterInstance, deserialize_value
from dagster._core.instance.ref import InstanceRef
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import GrpcServerTarget
from dagster_webserver import __version__
from dagster_webserver.app import create_app_from_workspace_process_context
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from icuflow.assets.gate import Gate
from icuflow.errors import UserError
from icuflow.workflow.plan import Plan
from icuflow.workflow.staleness import mark_unless_busy

# A report needs no script, and must not reach the UI beside it.
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _report(workspace: Path, request: Request) -> Response:
    with suppress(UserError):  # the study is being edited
        plan = Plan.load(Path(os.environ["ICUFLOW_STUDY"]))
        mark_unless_busy(plan, plan.workspace())
    for report in workspace.glob("tasks/*/report.html"):
        if report.parent.name == request.path_params["task"]:
            return HTMLResponse(
                report.read_bytes(), headers={"Content-Security-Policy": _REPORT_POLICY}
            )
    return PlainTextResponse("There is no such report. Build it first.", 404)


@click.command()
@click.option("--listener", type=int, help="The descriptor of a socket that is bound already.")
@click.option("--code-server")
@click.option("--workspace", type=Path)
@click.option("--instance-ref")
@click.option("--read-only", is_flag=True)
def main(
    listener: int, code_server: str, workspace: Path, instance_ref: str, read_only: bool
) -> None:
    secret = os.environ["ICUFLOW_SECRET"]  # any account could read it among the arguments
    target = GrpcServerTarget("localhost", None, code_server, "icuflow")
    with (
        DagsterInstance.from_ref(deserialize_value(instance_ref, InstanceRef)) as instance,
        WorkspaceProcessContext(instance, target, __version__, read_only) as context,
    ):
        app = create_app_from_workspace_process_context(context, f"/{secret}")
        route = Route(f"/{secret}/reports/{{task:path}}", lambda asked: _report(workspace, asked))
        app.routes.insert(0, route)
        config = uvicorn.Config(Gate(app, secret), log_level="warning", proxy_headers=False)
        uvicorn.Server(config).run([socket.socket(fileno=listener)])


if __name__ == "__main__":
    main()
