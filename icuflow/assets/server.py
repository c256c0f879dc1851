"""Serves a study: Dagster's web server and daemon, over one code server that follows edits."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from dagster import DagsterError, serialize_value
from dagster._grpc.client import DagsterGrpcClient

from icuflow.assets.definitions import definitions_of
from icuflow.assets.execution import open_instance
from icuflow.assets.home import Home
from icuflow.assets.listener import Listener
from icuflow.errors import StepFailed, UserError
from icuflow.files import stamp
from icuflow.store.code import PACKAGE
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
    home = Home(plan.claim_workspace())
    with open_instance(home) as instance:
        configuration = ("--instance-ref", serialize_value(instance.get_ref()))
    environment = os.environ | {
        "DAGSTER_HOME": str(home.folder),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "ICUFLOW_SECRET": (secret := secrets.token_hex(20)),
        "ICUFLOW_STUDY": str(study_file.absolute()),
    }
    log_file = home.folder / "ui.log"

    with ExitStack() as stack:
        stack.enter_context(home.serving())
        listener = stack.enter_context(_listen([port] if port else list(_USUAL_PORTS)))
        port = listener.getsockname()[1]
        log = stack.enter_context(log_file.open("w"))
        # A socket in a private folder: other accounts could run code through a port.
        address = str(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "code")
        processes: list[subprocess.Popen[bytes]] = []

        def start(module: str, *arguments: str, **options: Any) -> None:
            command = [sys.executable, "-m", module, *arguments, *configuration]
            process = subprocess.Popen(
                command, env=environment, cwd=home.folder, stdout=log, stderr=log, **options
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
        web = [f"--listener={listener.fileno()}", f"--code-server={address}"]
        web += [f"--workspace={home.workspace.root}", *["--read-only"] * is_read_only]
        start("icuflow.assets.web", *web, pass_fds=[listener.fileno()])
        start("dagster._daemon", "run", "-w", location.name)
        loaded = _stamp(study_file)
        wait_until(lambda: _answers(listener))
        on_ready(f"http://{_HOST}:{port}/{secret}")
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


def _answers(listener: socket.socket) -> bool:
    with suppress(TimeoutError), socket.create_connection(listener.getsockname(), 1) as probe:
        probe.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return bool(probe.recv(1))
    return False


def _listen(ports: list[int]) -> socket.socket:
    """Holding the port from the start keeps any other program from answering at our address."""
    for port in ports:
        with suppress(OSError):
            return socket.create_server((_HOST, port))
    raise UserError(f"Port {ports[0]} is in use. Choose another with --port.")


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
