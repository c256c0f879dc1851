"""`icuflow ui` for real: the web server in a browser, and the daemon on its own clock."""

import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import psutil
import pytest

import icuflow
from icuflow.synthetic import write_mimic
from tests.studies import build, cli, edit_raw, small_study, table

TASK = {"models": ["lightgbm"], "concepts": ["creatinine", "lactate"], "test_share": 0.45}
LABS = "mimic/hosp/labevents.csv.gz"
_LOOPBACK_ONLY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def serving(study, *options):
    command = [sys.executable, "-m", "icuflow", "ui", str(study), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[1]
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait(60)


def ask(url, query):
    body, headers = json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
    with _LOOPBACK_ONLY.open(urllib.request.Request(f"{url}/graphql", body, headers)) as reply:
        return json.load(reply)["data"]


def runs(url):
    found = ask(url, "{runsOrError {... on Runs {results {status tags {key}}}}}")
    return [
        (run["status"], {t["key"] for t in run["tags"]}) for run in found["runsOrError"]["results"]
    ]


def unsynced(url):
    nodes = ask(url, "{assetNodes {assetKey {path} staleStatus isMaterializable}}")["assetNodes"]
    marked = [n for n in nodes if n["isMaterializable"] and n["staleStatus"] != "FRESH"]
    return {"/".join(node["assetKey"]["path"]) for node in marked}


def will_run(study):
    return {name for name, status in icuflow.status(study).items() if status.state == "will run"}


def eventually(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(1)


def raise_labs(rows):
    return rows.with_columns(pl.col("valuenum").cast(float) * 1.1)


@pytest.mark.slow
def test_materialise_in_the_browser_and_see_the_metadata(tmp_path, synthetic, page):
    write_mimic(tmp_path / "mimic", people=500)  # enough for figures to be shown
    study = small_study(tmp_path, synthetic, {"automation": {"settle_seconds": 1}}, **TASK)
    with serving(study) as url:
        page.goto(f"{url}/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_text("Launched run").wait_for()
        eventually(lambda: runs(url) and runs(url)[0][0] in ("SUCCESS", "FAILURE"))
        assert runs(url)[0][0] == "SUCCESS" and unsynced(url) == set()
        assert cli("run", study).stdout.endswith(
            f"0 built, {len(icuflow.status(study))} up to date\n"
        )

        cohort = table(study, "tasks/m/main/cohort")
        page.goto(f"{url}/assets/tasks/m/main/examples")
        for text in ("icu_mortality/examples.sql", "length_of_stay_days", "left before hour 48"):
            page.get_by_text(text).first.wait_for()
        page.get_by_text(str(cohort.height), exact=True).first.wait_for()
        page.goto(f"{url}/assets/tasks/m/main/cohort?view=checks")
        page.get_by_text("splits_are_disjoint").first.wait_for()
        page.goto(f"{url}/assets/tasks/m/models/lightgbm?view=events")
        page.get_by_text("Show Markdown").first.click()
        image = page.get_by_alt_text("learning curves")
        eventually(lambda: image.evaluate("image => image.naturalWidth") > 100, seconds=10)
        page.goto(f"{url}/assets/tasks/m/main/scores/lightgbm")
        page.get_by_text("Plots", exact=True).click()
        page.locator("canvas").first.wait_for()
        page.get_by_text("test auroc").first.wait_for()
        page.goto(f"{url}/assets/tasks/m/report")
        page.get_by_role("link", name="Open the report").first.click()
        page.get_by_role("heading", name="Test results").wait_for()
        address = f"{url}/reports/m"
        assert page.url == address
        assert page.goto(f"{address}/main/cohort.parquet").status == 404

        # The badges follow edits to the study and to its files, as `icuflow status` does.
        small_study(tmp_path, synthetic, {"automation": {"settle_seconds": 1}}, **TASK, min_age=40)
        edit_raw(tmp_path / LABS, raise_labs)
        expected = {
            *("tasks/m/main/examples", "tasks/m/evaluation/leakage"),
            *("tasks/m/preprocessing/definitions", "tasks/m/report"),
            "sources/main/staged/labevents",
            "sources/main/row_counts",
        }
        assert will_run(study) == expected
        eventually(lambda: unsynced(url) == expected)
        page.goto(address)
        page.get_by_text("This report is out of date").wait_for()
        assert len(runs(url)) == 1  # without `watch`, the sensor starts nothing
        assert "already serving" in cli("ui", study).stderr

    shown = [*(tmp_path / "work/.icuflow/dagster").rglob("*.*"), *tmp_path.glob("work/**/*.json")]
    content = b"".join(path.read_bytes() for path in shown if path.is_file())
    assert b"left before hour 48" in content
    words = set(re.findall(rb"(?<![\w.])\d{8}(?![\w.])", content))
    assert not words & {str(id).encode() for id in (*cohort["stay_id"], *cohort["subject_id"])}


def status_of(url, **headers):
    try:
        with _LOOPBACK_ONLY.open(urllib.request.Request(url, headers=headers)) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code


@contextmanager
def another_site(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


OPENS_A_SOCKET = """address => new Promise(done => {
    const socket = new WebSocket(address.replace("http", "ws") + "/graphql", "graphql-ws");
    socket.onopen = () => done(true);
    socket.onerror = () => done(false);
})"""
LAUNCH = """mutation { launchRun(executionParams: {selector: {repositoryLocationName: "icuflow",
    repositoryName: "__repository__", jobName: "update"}}) { __typename } }"""
POSTS = """([address, query]) => fetch(address + "/graphql?query=" + encodeURIComponent(query),
    {method: "POST", mode: "no-cors"}).then(reply => reply.status)"""


@pytest.mark.slow
def test_only_the_owner_gets_in(tmp_path, synthetic, page):
    build(study := small_study(tmp_path, synthetic, **TASK))
    with serving(study) as url:
        origin, _, secret = url.rpartition("/")
        for path in ("/", "/graphql?query={version}", "/server_info", "/reports/m", "/favicon.png"):
            assert status_of(url + path) == 200
            for start in (origin, url[:-1], f"{url}0"):
                reply = page.goto(start + path)
                assert reply.status == 403 and secret not in reply.text()
            assert status_of(url + path, Host="elsewhere.test") == 403
            assert status_of(url + path, Origin="http://127.0.0.1:1") == 403
        assert status_of(f"{url}/reports/m", Host="localhost:8000") == 200  # a tunnel's other end

        page.goto(f"{url}/runs")
        assert [page.evaluate(OPENS_A_SOCKET, start) for start in (url, origin)] == [True, False]
        assert page.context.cookies() == []
        # A page from elsewhere gets nowhere, even if it has learnt the address.
        with another_site(tmp_path / "mimic") as elsewhere:
            page.goto(elsewhere)
            for start in (url, origin):
                assert not page.evaluate(OPENS_A_SOCKET, start)
                page.evaluate(POSTS, [start, LAUNCH])
        assert runs(url) == []
        page.goto(f"{url}/runs")
        assert page.evaluate(POSTS, [url, LAUNCH]) == 200 and len(runs(url)) == 1

        [ours] = [p for p in psutil.Process().children() if str(study) in p.cmdline()]
        ports = set()
        for process in [ours, *ours.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                ports |= {x.laddr for x in process.net_connections() if x.status == "LISTEN"}
                assert secret not in " ".join(process.cmdline())
        assert [f"http://{host}:{port}" for host, port in ports] == [origin]
        eventually(lambda: runs(url)[0][0] == "SUCCESS")


def succeeded(url, tag):
    return any(status == "SUCCESS" and tag in tags for status, tags in runs(url))


@pytest.mark.slow
def test_a_sensor_and_a_schedule_side_by_side(tmp_path, synthetic):
    watch, schedule = {"watch": True, "settle_seconds": 4}, {"schedule": "* * * * *"}
    build(watched := small_study(tmp_path / "a", synthetic, {"automation": watch}, **TASK))
    shutil.copytree(watched.parent, tmp_path / "b [1]")
    scheduled = small_study(tmp_path / "b [1]", synthetic, {"automation": schedule}, **TASK)
    before = table(watched, "tasks/m/predictions")
    edit_raw(scheduled.parent / LABS, raise_labs)
    whole = (scheduled.parent / LABS).read_bytes()
    with serving(scheduled, "--read-only") as other_url, serving(watched) as url:
        # The copy lasts for several ticks of the sensor.
        with (watched.parent / LABS).open("wb", buffering=0) as copy:
            for start in range(0, len(whole), piece := len(whole) // 24):
                copy.write(whole[start : start + piece])
                time.sleep(0.5)
        assert runs(url) == []
        eventually(lambda: succeeded(url, "dagster/sensor_name"))
        assert len(runs(url)) == 1 and not will_run(watched)

        eventually(lambda: succeeded(other_url, "dagster/schedule_name"))
        assert other_url != url and not will_run(scheduled)
        answer = ask(other_url, "{shouldShowNux permissions {permission value}}")
        assert not answer["shouldShowNux"]  # so our dagster.yaml is in force
        assert {"permission": "launch_pipeline_execution", "value": False} in answer["permissions"]
    assert not table(watched, "tasks/m/predictions").equals(before)
