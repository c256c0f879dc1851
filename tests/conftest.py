import os
import shutil
from pathlib import Path

import pytest

# Tests run side by side, and spinning thread pools would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["no_proxy"] = "127.0.0.1"

LONGEST_FILES = [
    "test_real_data",
    "test_releases",
    "test_wheel",
    "test_recovery",
    "test_ui",
    "test_cluster",
]


def pytest_collection_modifyitems(items):
    """They go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.stem not in LONGEST_FILES)


@pytest.fixture(scope="session")
def real_data():
    if "ICUFLOW_TEST_DATA" not in os.environ:
        pytest.skip("ICUFLOW_TEST_DATA does not name a folder of the open data sets")
    return Path(os.environ["ICUFLOW_TEST_DATA"])


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    """Small generated sources. Copy them before changing them."""
    from icuflow.synthetic import write_eicu, write_mimic

    folder = tmp_path_factory.mktemp("synthetic")
    write_mimic(folder / "mimic", people=160)
    write_eicu(folder / "eicu", people=50)
    return folder


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(60_000)
        outside = []
        page.route(
            lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        yield page
        browser.close()
        assert not outside
