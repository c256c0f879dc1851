"""The store by itself, with no study."""

import subprocess
import sys

import polars as pl
import pytest

from icuflow.store.builder import BrokenRule, Builder
from icuflow.store.schema import Schema
from icuflow.store.step import Resources, Step, Summary, call
from icuflow.store.wiring import Unimported
from icuflow.store.workspace import Workspace
from tests.studies import ROOT

SCHEMA = Schema("a thing", {"id": ("integer", ""), "size": ("number", "")}, key="id")


def write(build, columns):
    pl.DataFrame(columns).write_parquet(build.out)
    return Summary()


@pytest.mark.parametrize(
    ("columns", "fault"),
    [
        ({"id": [1]}, "size is missing, but should be number"),
        ({"id": [1], "size": ["big"]}, "size is VARCHAR"),
        ({"id": [1], "size": [1.0], "colour": ["red"]}, "colour is not declared"),
        ({"id": [1, 1], "size": [1.0, 2.0]}, "repeated id"),
    ],
)
def test_a_table_that_breaks_its_schema_is_not_published(tmp_path, columns, fault):
    def build(columns):
        does = call(Unimported(f"{__name__}:write"), columns=columns)
        step = Step("things", "sources", "", "things.parquet", does, {"things.parquet": SCHEMA})
        Builder(workspace, Resources()).bring_up_to_date(step, lambda *_: None)

    workspace = Workspace(tmp_path / "work")
    workspace.create()
    build({"id": [7], "size": [0.5]})
    with pytest.raises(BrokenRule, match=fault):
        build(columns)
    assert pl.read_parquet(tmp_path / "work/things.parquet").rows() == [(7, 0.5)]


@pytest.mark.slow
def test_mypy_sees_a_wrong_name_or_setting(tmp_path):
    (tmp_path / "plan.py").write_text("""
from icuflow.store.step import call
from icuflow.store.wiring import unimported
with unimported():
    from icuflow.store.file_steps import copy_output, write_nothing
call(copy_output, origin="a")
call(copy_output, original=3)
""")
    command = [sys.executable, "-m", "mypy", tmp_path / "plan.py"]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    for mistake in ('attribute "write_nothing"', 'argument "origin"', 'incompatible type "int"'):
        assert mistake in said
