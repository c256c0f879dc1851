import json
import re
import subprocess
import sys
import tomllib

import pytest
from click.testing import CliRunner

import icuflow
from icuflow.assets.definitions import definitions_of
from icuflow.assets.execution import open_instance
from icuflow.assets.home import Home
from icuflow.assets.listener import Listener
from icuflow.cli import main
from icuflow.pipeline.concepts.dictionary import available
from icuflow.store.workspace import Workspace
from icuflow.workflow.plan import Plan
from tests.studies import ROOT, build, edit_raw, outputs, small_study


def invoke(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def test_init_writes_a_study_whose_comments_are_valid_too(tmp_path, synthetic, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd = tmp_path / 'it\'s "my" data [1] a=b'
    odd.symlink_to(synthetic / "mimic")
    assert invoke("init", "--mimic", odd, "--eicu", synthetic / "eicu").exit_code == 0
    assert invoke("init").exit_code == 2
    study = tmp_path / "study.toml"
    assert tomllib.loads(study.read_text())["sources"]["mimic"]["path"] == str(odd)
    # Each setting that the file offers in a comment must be a real one.
    (tmp_path / "labels.csv").touch()
    offered = tmp_path / "offered.toml"
    offered.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", study.read_text()))
    assert icuflow.status(offered)["tasks/mortality/models/coi"].reasons == ("not built yet",)
    assert not (tmp_path / "work").exists()


def test_run_in_stages_in_a_private_workspace(tmp_path, synthetic):
    folder = tmp_path / 'it\'s "my" study [1] a=b 5% é#'
    study = small_study(folder, synthetic)
    first = invoke("run", study, "--until", "cohort", "--task", "m")
    assert (first.exit_code, first.output.splitlines()[-1]) == (0, "19 built, 0 up to date")
    assert not (folder / "work/tasks/m/main/hourly.parquet").exists()
    assert (
        invoke("status", study).output.splitlines()[-1] == "18 will run, 0 may run, 19 up to date"
    )
    result = icuflow.run(study)
    assert (len(result.built), len(result.up_to_date)) == (18, 19)

    assert (folder / "work").stat().st_mode & 0o077 == 0
    assert (folder / "work/.gitignore").read_text() == "*\n"
    with open_instance(Home(Workspace(folder / "work"))) as instance:
        assert not instance.telemetry_enabled and len(instance.get_runs()) == 2

    heavy = "{'dagster', 'torch', 'polars', 'duckdb'} & set(sys.modules)"
    script = f"import sys, icuflow; print(icuflow.run(sys.argv[1]).built, {heavy})"
    assert subprocess.check_output([sys.executable, "-c", script, study], text=True) == "[] set()\n"


@pytest.mark.parametrize(
    ("top", "task", "message"),
    [
        ({"worksapce": "w"}, {}, "worksapce: unknown setting"),
        ({}, {"modles": ["coi"]}, "tasks.m.modles: unknown setting"),
        ({}, {"kind": "weather"}, "tasks.m.kind"),
        ({}, {"source": "mian"}, "tasks.m.source: 'mian' is unknown. Did you mean 'main'?"),
        ({}, {"models": ["lightgmb"]}, "tasks.m.models: 'lightgmb' is unknown"),
        ({}, {"models": []}, "tasks.m.models"),
        ({}, {"seeds": [1, 1]}, "tasks.m.seeds: lists a value twice"),
        ({}, {"window_hours": 9999}, "tasks.m.window_hours"),
        ({}, {"concepts": ["pulse"]}, "tasks.m.concepts: 'pulse' is unknown"),
        ({}, {"concepts": ["troponin_i"]}, "tasks.m: mimic-iv has no troponin_i"),
        ({}, {"models": ["coi"], "settings": {"coi": {"epoch": 2}}}, "Did you mean 'epochs'?"),
        (
            {},
            {"models": ["coi"], "settings": {"coi": {"heads": 5}}},
            "settings.coi: embedding_size",
        ),
        ({}, {"models": ["coi"], "settings": {"coi": {"epochs": "x"}}}, "settings.coi.epochs"),
        ({"workspace": "mimic/work"}, {}, "which is only read"),
        ({"workspace": "."}, {}, "holds other files"),
        ({"format": 99}, {}, "needs a later icuflow"),
        (
            {"concepts": {"new": {"kind": "lab", "unit": "", "valid": {"min": 0}}}},
            {},
            "concepts.new.valid",
        ),
        (
            {"concepts": {"ph": {"mimic-iv": [{"table": "labs", "item": 1}]}}},
            {},
            "'labs' is unknown",
        ),
        (
            {"concepts": {"ph": {"mimic-iv": [], "derive_from": ["bun"]}}},
            {},
            "concepts.ph.derive_from",
        ),
        ({"automation": {"schedule": "nightly"}}, {}, "automation: needs a schedule"),
        ({"automation": {"schedule": "0 2 * * *", "timezone": "Mars"}}, {}, "automation: needs"),
    ],
)
def test_a_mistake_in_the_study_exits_2_and_names_the_setting(
    tmp_path, synthetic, top, task, message
):
    (tmp_path / "mimic").symlink_to(synthetic / "mimic")
    result = invoke("run", small_study(tmp_path, synthetic, top, **task))
    assert result.exit_code == 2 and message in result.output
    assert "built " not in result.output


@pytest.mark.parametrize(("text", "message"), [(None, "No such file"), ("a = ", "is not TOML")])
def test_an_unreadable_study_exits_2(tmp_path, text, message):
    if text:
        (tmp_path / "study.toml").write_text(text)
    result = invoke("run", tmp_path / "study.toml")
    assert result.exit_code == 2 and message in result.output


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "has no labevents.csv.gz"),
        (lambda path: path.write_bytes(path.read_bytes()[:9999]), "labevents.csv.gz is cut off"),
        (lambda path: edit_raw(path, lambda r: r.drop("storetime")), "has no column storetime"),
    ],
)
def test_a_bad_file_exits_2_and_leaves_the_outputs(tmp_path, synthetic, damage, message):
    study = small_study(tmp_path, synthetic, concepts=["creatinine"])
    build(study)
    before = outputs(study)
    damage(tmp_path / "mimic/hosp/labevents.csv.gz")
    result = invoke("run", study)
    assert result.exit_code == 2 and message in result.output
    assert outputs(study) == before


def test_an_asset_is_not_built_on_an_outdated_one(tmp_path, synthetic):
    from icuflow.api import Recorder
    from icuflow.assets.execution import materialise

    plan, recorder = Plan.load(small_study(tmp_path, synthetic)), Recorder()
    assert not materialise(plan, plan.steps[-1:], Home(Workspace(plan.study.workspace)), recorder)
    assert "which is out of date" in str(recorder.failures["tasks/m/report"])


def test_a_workspace_from_a_later_release_is_refused(tmp_path, synthetic):
    study = small_study(tmp_path, synthetic)
    (tmp_path / "work").mkdir()
    (tmp_path / "work/workspace.json").write_text(json.dumps({"format": 99}))
    assert "later icuflow" in invoke("status", study).output


def test_the_asset_graph():
    definitions = definitions_of(Plan.load(ROOT / "examples/challenge-2012.toml"), Listener())
    lines = [
        f"{node.group_name} {node.key.to_user_string()} {sorted(node.pools or [])}"
        + "".join(sorted(f"\n    {parent.to_user_string()}" for parent in node.parent_keys))
        for node in definitions.resolve_asset_graph().asset_nodes
    ]
    assert "\n".join(sorted(lines)) + "\n" == (ROOT / "tests/asset_graph.txt").read_text()


def test_the_dictionary_covers_both_databases_and_the_challenge():
    concepts = Plan.load(ROOT / "examples/open-demos.toml").study.concepts
    shared = set(available(concepts, "mimic-iv")) & set(available(concepts, "eicu"))
    kinds = [concepts[name].kind for name in shared]
    assert kinds.count("vital") >= 17 and kinds.count("lab") >= 36
    challenge = set(available(concepts, "challenge-2012"))
    assert sum(not concepts[name].formula for name in challenge) == 39  # 37 series, height and eGFR
    assert {"sofa", "aki_stage"} < challenge and {"sofa", "sepsis", "saps2", "news2"} < shared


def test_the_front_door_and_the_models_import_lightly():
    script = """if True:
        import sys, icuflow.cli
        assert not {"pydantic", "rich", "numpy"} & set(sys.modules)
        sys.modules.update(dict.fromkeys(["pydantic", "polars", "duckdb", "dagster", "lightgbm"]))
        import icuflow.models.classifiers.chirp, icuflow.models.classifiers.coi"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
