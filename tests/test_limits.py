"""Large input takes bounded memory, input past a limit is refused, and no input gives a trace."""

import gzip
import subprocess
import sys
import tomllib

import polars as pl
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import icuflow
from icuflow.errors import UserError
from icuflow.models.tensor_file import TensorFile
from icuflow.pipeline.sources.challenge import stage_records
from tests.handmade import Mimic
from tests.pipeline.sources.test_challenge import RECORD
from tests.planted import new_model
from tests.studies import ROOT, bare_build, build, summary, toml, write_study

HEIGHT = 226730
briefly = settings(
    max_examples=150,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)


def test_ten_times_the_rows_take_little_more_memory(tmp_path):
    mimic = Mimic(tmp_path)
    mimic.person(1)
    for item in range(HEIGHT - 9, HEIGHT + 1):
        mimic.chart(1, 1, item, 180)
    study, plain = mimic.study(concepts=["height"]), tmp_path / "raw/chartevents.csv"
    header, _, rows = plain.read_bytes().partition(b"\n")
    plain.unlink()
    script = """if True:
        import pathlib, sys, tests.studies
        tests.studies.build(pathlib.Path(sys.argv[1]), until="sources")
        print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])"""
    peaks, block = [], gzip.compress(rows * 20_000, 1)
    for blocks in (10, 100):  # as pigz and bgzip write them
        plain.with_suffix(".csv.gz").write_bytes(gzip.compress(header + b"\n") + block * blocks)
        peaks.append(int(subprocess.check_output([sys.executable, "-c", script, study], cwd=ROOT)))
    assert summary(study, "sources/main/staged/chartevents.parquet").facts["raw rows"] == 2 * 10**7
    assert peaks[1] < 2.5 * peaks[0] and peaks[1] < 1.5e6


def long_record(folder, events, **task):
    pl.DataFrame({"subject_id": range(40), "died": [0, 1] * 20, "outtime": 9999}).write_csv(
        folder / "patients.csv"
    )
    person = pl.Series(range(40 + events)).clip(upper_bound=39)
    rows = pl.DataFrame({"subject_id": person}).with_columns(
        time=pl.int_range(pl.len()) % 2880, concept=pl.lit("ecg"), value=pl.int_range(pl.len()) % 7
    )
    rows.write_parquet(folder / "events.parquet")
    top = {"sources": {"main": {"kind": "table", "path": ".", "time_unit": "minutes"}}}
    return write_study(folder, {"table": "."}, top, **task)


@pytest.mark.parametrize("model", ["chirp", "mtand"])
def test_one_long_record_does_not_pad_its_batch(tmp_path, model):
    build(long_record(tmp_path, 100_000), only="graphs")
    batch = TensorFile(tmp_path / "work/tasks/m/main/graphs.pt", "graphs").all
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: kept.append(x.numel()) or x, lambda x: x
    ):
        new_model(model, {"input_dropout": 0}, batch.inputs).loss(batch).backward()
    assert 100_000 < max(kept) <= 64 * len(batch.inputs.edge_features) == 64 * 100_040


def test_too_many_values_in_a_stay_or_cells_in_a_tensor(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="1,000,001 values in its window, over the limit"):
        build(long_record(tmp_path, 1_000_000), only="hourly")
    monkeypatch.setattr("icuflow.pipeline.features.hourly_table._MOST_CELLS", 40 * 48 - 1)
    with pytest.raises(UserError, match="40 stays x 48 steps x 1 concepts are over the limit"):
        build(long_record(tmp_path, 1), only="hourly")


def test_an_archive_that_unpacks_without_end(tmp_path, monkeypatch):
    monkeypatch.setattr("icuflow.pipeline.sources.challenge._LARGEST_MB", 1)
    (archive := tmp_path / "set-a.tar.gz").write_bytes(gzip.compress(bytes(10**7)) * 1000)
    with pytest.raises(UserError, match="over the limit of 1 MB"):
        stage_records(bare_build(tmp_path / "out.parquet"), [archive])


@briefly
@given(st.lists(st.tuples(st.integers(0, len(RECORD)), st.binary(max_size=3)), max_size=3))
def test_a_damaged_record_is_read_or_named(tmp_path, edits):
    content = bytearray(RECORD.encode())
    for place, new in edits:
        content[place : place + 2] = new
    (record := tmp_path / "1.txt").write_bytes(content)
    try:
        found = stage_records(bare_build(tmp_path / "out.parquet"), [record])
    except UserError as error:
        assert "1.txt" in str(error)
    else:
        assert abs(found.facts["raw rows"] - 10) <= len(edits)


def places(table):
    for key, value in table.items() if isinstance(table, dict) else enumerate(table):
        yield table, key
        if isinstance(value, dict | list):
            yield from places(value)


WORDS = [
    "",
    "~nobody",
    "\0",
    "a:b",
    "coi",
    "coi-paper",
    "meds",
    "ensemble",
    "egfr",
    "preset",
    "model",
]
WORDS += ["settings", "search", "bin_hours", "codes", "concepts", "experiments", "kidney-failure"]
words = st.sampled_from(WORDS)
values = st.recursive(
    words | st.booleans() | st.integers(-1, 2**70) | st.floats(-1e300, 1e300),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)


@briefly
@given(st.sampled_from(["renal-transplant", "coi-paper"]), st.randoms(), values, st.none() | words)
def test_a_mangled_study_is_valid_or_a_users_mistake(tmp_path, example, chance, value, new_key):
    fields = tomllib.loads((ROOT / f"examples/{example}.toml").read_text())
    table, key = chance.choice(list(places(fields)))
    table[new_key if new_key and isinstance(table, dict) else key] = value
    (study := tmp_path / "study.toml").write_text(
        "".join(f"{toml(name)} = {toml(item)}\n" for name, item in fields.items())
    )
    with pytest.raises(UserError) as caught:  # at the latest, the data are absent
        icuflow.status(study)
    assert "Traceback" not in str(caught.value)
