"""Serves a study: Dagster's web server and daemon, over one code server that follows edits."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from dagster import DagsterError, serialize_value
from dagster._grpc.client import DagsterGrpcClient
from filelock import FileLock

from icuflow.assets.definitions import definitions_of
from icuflow.assets.execution import open_instance
from icuflow.assets.home import Home
from icuflow.assets.listener import Listener
from icuflow.assets.reports import serving_reports
from icuflow.errors import StepFailed, UserError
from icuflow.files import stamp
from icuflow.store.code import PACKAGE
from icuflow.store.workspace import Workspace
from icuflow.workflow.plan import Plan

_HOST = "127.0.0.1"
_USUAL_PORTS = range(3000, 3100)
_SECONDS_TO_STOP = 15


def serve(
    study_file: Path, port: int | None, is_read_only: bool, on_ready: Callable[[str], None]
) -> None:
    """Blocks until interrupted."""
    plan = Plan.load(study_file)
    definitions_of(plan, Listener())  # so that a mistake shows here, not in a subprocess
    home = Home(Workspace(plan.study.workspace))
    with open_instance(home) as instance:
        configuration = ("--instance-ref", serialize_value(instance.get_ref()))
    environment = os.environ | {
        "DAGSTER_HOME": str(home.folder),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "ICUFLOW_STUDY": str(study_file.absolute()),
    }
    log_file = home.folder / "ui.log"

    with ExitStack() as stack:
        stack.enter_context(home.serving())
        port = _claim_port([port] if port else list(_USUAL_PORTS), stack)
        environment["ICUFLOW_REPORTS"] = stack.enter_context(
            serving_reports(plan.study.workspace, _HOST)
        )
        log = stack.enter_context(log_file.open("w"))
        # A socket in a private folder: other accounts could run code through a port.
        address = str(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "code")
        processes: list[subprocess.Popen[bytes]] = []

        def start(module: str, *arguments: str) -> None:
            command = [sys.executable, "-m", module, *arguments, *configuration]
            process = subprocess.Popen(
                command, env=environment, cwd=home.folder, stdout=log, stderr=log
            )
            stack.callback(_stop, process)
            processes.append(process)

        def wait_until(condition: Callable[[], bool]) -> None:
            while not condition():
                if any(process.poll() is not None for process in processes):
                    raise StepFailed(f"One of Dagster's services stopped. Its log is {log_file}")
                time.sleep(0.3)

        target = ("--module-name", "icuflow.assets.definitions", "--attribute", "served")
        start("dagster", "code-server", "start", "--socket", address, *target)
        wait_until(Path(address).exists)
        code_server = DagsterGrpcClient(socket=address)
        stack.callback(_shut_down, code_server)
        location = home.folder / "workspace.yaml"
        location.write_text(
            f"load_from: [grpc_server: {{socket: '{address}', location_name: icuflow}}]"
        )
        mode = ["--read-only"] if is_read_only else []
        start("dagster_webserver", "-w", location.name, "-h", _HOST, "-p", str(port), *mode)
        start("dagster._daemon", "run", "-w", location.name)
        loaded = _stamp(study_file)
        wait_until(lambda: _is_listening(port))
        on_ready(f"http://{_HOST}:{port}")
        while True:
            wait_until(lambda: _stamp(study_file) not in (loaded, None))  # noqa: B023
            loaded = _stamp(study_file)
            code_server.reload_code(timeout=180)


def _stamp(study_file: Path) -> str | None:
    """Of all that the definitions are made from. None while an editor replaces a file."""
    code = [
        path for path in PACKAGE.rglob("*.*") if path.suffix in (".py", ".sql", ".toml", ".jinja")
    ]
    with suppress(FileNotFoundError):
        return stamp([study_file, *sorted(code)])
    return None


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _claim_port(candidates: list[int], stack: ExitStack) -> int:
    """The lock keeps a second `icuflow ui` off the port while our web server is still starting."""
    for port in candidates:
        lock = Path(tempfile.gettempdir()) / f"icuflow-{os.getuid()}-{port}.lock"
        with suppress(OSError), socket.create_server((_HOST, port)):
            stack.enter_context(FileLock(lock, blocking=False))
            return port
    raise UserError(f"Port {candidates[0]} is in use. Choose another with --port.")


def _shut_down(code_server: DagsterGrpcClient) -> None:
    """It ignores SIGTERM."""
    with suppress(DagsterError):  # Ctrl-C has reached it first
        code_server.shutdown_server(timeout=_SECONDS_TO_STOP)


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        process.kill()
