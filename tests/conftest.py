import os
from pathlib import Path

import pytest

# Tests run side by side, and spinning thread pools would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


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
