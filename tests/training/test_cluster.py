"""Fits in worker processes, and on a real Ray cluster of two nodes on loopback."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from icuflow.files import sha256
from icuflow.models import workers
from tests.studies import build, small_study

SLOW = {"coi": {"epochs": 30, "patience": 30, "embedding_size": 8, "hidden_size": 8}}
TASK = {"models": ["coi"], "seeds": [1, 2, 3], "settings": SLOW, "window_hours": 12}


def kill(node):
    with suppress(psutil.NoSuchProcess):
        for process in [*node.children(recursive=True), node]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)


@pytest.fixture
def cluster(monkeypatch):
    """Its address, and the node that is not the head."""
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    monkeypatch.setenv("RAY_health_check_period_ms", "1000")
    monkeypatch.setenv("RAY_health_check_timeout_ms", "3000")
    monkeypatch.setenv("RAY_health_check_initial_delay_ms", "1000")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ExitStack() as stack:
        # pytest's own folders are too long a path for Ray's sockets.
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))

        def start(host, *options):
            command = [Path(sys.executable).with_name("ray"), "start", "--block", *options]
            command += ["--disable-usage-stats", f"--node-ip-address={host}", "--num-cpus=1"]
            command += ["--object-store-memory=100000000"]
            environment = os.environ | {"PYTHONUNBUFFERED": "1"}
            node = psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
            stack.callback(kill, node)
            assert any("Ray runtime started" in line for line in node.stdout)
            return node

        # Ray would swap 127.0.0.1 for the machine's outer address.
        start(
            "127.0.0.2", "--head", f"--port={port}", "--include-dashboard=0", f"--temp-dir={folder}"
        )
        yield f"127.0.0.2:{port}", start("127.0.0.3", f"--address=127.0.0.2:{port}")


@pytest.mark.slow
def test_a_cluster_that_loses_a_node_gives_the_local_weights(
    tmp_path, synthetic, cluster, monkeypatch
):
    address, node = cluster
    local = small_study(tmp_path / "local", synthetic, **TASK)
    build(local, only="hourly_tensors")
    shutil.copytree(local.parent, tmp_path / "ray")
    remote = small_study(tmp_path / "ray", synthetic, {"cluster": {"address": address}}, **TASK)

    def fits(ending):
        found = remote.parent.glob(f"work/.icuflow/resume/**/*-seed-*{ending}")
        return {path: path.stat().st_mtime_ns for path in found}

    def is_fitting():
        return any("ray::run" in " ".join(each.cmdline()) for each in node.children(True))

    def kill_in_mid_fit():
        deadline = time.monotonic() + 150
        while len(fits(".checkpoint")) + len(fits(".npz")) < 2 or not is_fitting():
            assert time.monotonic() < deadline
            time.sleep(0.02)
        kill(node)
        return fits(".npz")

    with ThreadPoolExecutor() as background:
        killing = background.submit(kill_in_mid_fit)
        build(remote, only="models/coi")
    assert len(killing.result()) < 3 and killing.result().items() <= fits(".npz").items()

    monkeypatch.setattr("icuflow.training.fit_runner._FEWEST_FOR_WORKERS", 0)
    build(local, only="models/coi")
    workers.stop_workers()
    here, there = (
        {path.name: sha256(path) for path in study.parent.glob("work/tasks/m/models/coi/*.npz")}
        for study in (local, remote)
    )
    assert here == there and len(set(here.values())) == 3
