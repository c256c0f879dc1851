"""Writing, running and reading studies in tests."""

import gzip
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from icuflow.files import sha256
from icuflow.store.builder import Builder
from icuflow.store.manifest import read_manifest
from icuflow.store.step import Build, with_ancestors
from icuflow.store.workspace import Workspace
from icuflow.workflow.plan import Plan

ROOT = Path(__file__).parent.parent
FEW_CONCEPTS = ["heart_rate", "creatinine", "lactate"]
QUICK = {"coi": {"epochs": 3, "layers": 1}, "chirp": {"epochs": 3, "hidden_size": 16}}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {toml(item)}' for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(str(value) if isinstance(value, Path) else value)


def write_study(folder, sources, top=None, **task):
    """`sources` maps each kind to a path. The first trains, and is called "main"."""
    names = ["main", "other"][: len(sources)]
    fields = {
        "sources": {
            name: {"kind": kind, "path": path}
            for name, (kind, path) in zip(names, sources.items(), strict=True)
        },
        "tasks": {
            "m": {"kind": "icu-mortality", "source": "main", "external": names[1:], **task},
        },
        **(top or {}),
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "study.toml"
    path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in fields.items()))
    return path


def small_study(folder, synthetic, top=None, external=False, **task):
    """A study with its own copy of the generated data, that trains in moments."""
    sources = {"mimic-iv": "mimic", "eicu": "eicu"} if external else {"mimic-iv": "mimic"}
    for name in sources.values():
        if not (folder / name).exists():
            shutil.copytree(synthetic / name, folder / name)
    defaults = {"concepts": FEW_CONCEPTS, "models": ["logistic"], "seeds": [1], "settings": QUICK}
    return write_study(folder, sources, top, **defaults | task)


def build(study, until=None, only=None):
    """Run the steps through the store alone, which is quicker than through Dagster."""
    plan = Plan.load(study)
    workspace = plan.claim_workspace()
    steps = plan.select(until=until)
    if only:
        needed = with_ancestors(step for step in steps if step.name.endswith(only))
        steps = needed + [s for s in steps if s.name.endswith("/cohort") and s.parents[0] in needed]
    workspace.prepare(steps)
    builder = Builder(workspace, plan.study.resources)
    return [step.name for step in steps if builder.bring_up_to_date(step, lambda *_: None)]


def bare_build(out):
    return Build(out=out, scratch=out.parent, resume=out.parent, progress=lambda *_: None)


def assert_same_scores(expected, scores, tolerance=1e-5):
    keys = [key for key in ("stay_id", "hour", "origin", "target", "horizon_days") if key in scores]
    as_text = pl.col("subject_id").cast(pl.String)
    both = expected.with_columns(as_text).join(
        scores.with_columns(as_text), on=["subject_id", *keys]
    )
    assert both.height == expected.height > 0
    for column in {"prediction", "low", "high"} & set(scores.columns):
        assert both[f"{column}_right"].to_list() == pytest.approx(
            both[column].to_list(), rel=tolerance, abs=tolerance / 10
        )


def blocks(page, language):
    """The code blocks of a page of the manual."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def cli(*arguments, **options):
    command = [sys.executable, "-m", "icuflow", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def table(study, name):
    return pl.read_parquet(study.parent / "work" / f"{name}.parquet", glob=False)


def summary(study, output):
    return read_manifest(study.parent / "work" / output).summary


def outputs(study):
    """The content of every file that the study's steps publish, read without the store's help."""
    plan, found = Plan.load(study), {}
    workspace = Workspace(plan.study.workspace)
    for step in plan.steps:
        for name in workspace.stored_manifest(step).files:
            path = workspace.root / name
            if path.suffix == ".parquet":
                rows = pl.read_parquet(path, glob=False)
                has_no_order = "/staged/" in name or name.endswith("events.parquet")
                hashes = rows.hash_rows().sort() if has_no_order else rows.hash_rows()
                found[name] = (rows.schema, hash(tuple(hashes)))
            elif "report" in name or "raw-files" in name:  # these name the files as first read
                found[name] = hash(
                    re.sub(r"\b[0-9a-f]{64}\b|<p [^>]*out-of-date.*?</p>", "", path.read_text())
                )
            else:
                found[name] = sha256(path)
    return found


def read_raw(path):
    return pl.read_csv(path, infer_schema=False, glob=False)


def write_raw(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = rows.write_csv(datetime_format="%Y-%m-%d %H:%M:%S").encode()
    path.write_bytes(gzip.compress(text, compresslevel=1) if path.suffix == ".gz" else text)


def edit_raw(path, change):
    write_raw(path, change(read_raw(path)))
