"""A workspace has one study, keeps its user's files, and says what is out of date."""

import shutil
import sys
from importlib.machinery import PathFinder
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import icuflow
from icuflow.cli import main
from icuflow.workflow.own_models import own_files
from tests.clinic import clinic, clinic_study
from tests.studies import build, summary

BUNDLE, REPORT = "work/tasks/m/models/logistic", "work/tasks/m/report.html"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    icuflow.run(study := clinic_study(tmp_path_factory.mktemp("finished")))
    return study.parent


@pytest.fixture
def study(finished, tmp_path):
    """A copy, which has run where it now lies."""
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    assert icuflow.run(tmp_path / "study.toml").built == []
    return tmp_path / "study.toml"


def is_marked(folder):
    return "This report is out of date" in (folder / REPORT).read_text()


def test_a_changed_study_makes_the_bundle_and_the_report_say_so(study, tmp_path):
    page = (tmp_path / REPORT).read_bytes()
    assert not icuflow.load_model(tmp_path / BUNDLE).is_stale
    clinic_study(tmp_path, window_hours=24)
    with pytest.warns(UserWarning, match="This bundle is out of date"):
        model = icuflow.load_model(tmp_path / BUNDLE)
    assert model.predict_frames(*clinic(6)).notes[0].startswith("This bundle is out of date")
    icuflow.status(study)
    assert is_marked(tmp_path)
    with pytest.warns(UserWarning, match="out of date"):
        icuflow.load_model(shutil.copytree(tmp_path / BUNDLE, tmp_path / "handed over"))

    clinic_study(tmp_path)
    assert all(status.is_current for status in icuflow.status(study).values())
    assert (tmp_path / REPORT).read_bytes() == page
    assert not (tmp_path / BUNDLE / "OUT-OF-DATE.txt").exists()


def test_a_failed_run_marks_them_and_a_good_one_does_not(study, tmp_path):
    with pytest.raises(icuflow.UserError, match="The cohort is empty"):
        icuflow.run(clinic_study(tmp_path, min_age=200))
    assert is_marked(tmp_path) and (tmp_path / BUNDLE / "OUT-OF-DATE.txt").exists()
    (tmp_path / BUNDLE / "my notes.txt").write_text("keep")
    icuflow.run(clinic_study(tmp_path, min_age=40))
    assert not is_marked(tmp_path) and not icuflow.load_model(tmp_path / BUNDLE).is_stale
    assert (tmp_path / BUNDLE / "my notes.txt").read_text() == "keep"


def test_two_studies_cannot_share_a_workspace_unawares(study, tmp_path):
    (other := tmp_path / "other.toml").write_text(study.read_text().replace("[1]", "[2]"))
    for command in (icuflow.run, icuflow.status):
        with pytest.raises(icuflow.UserError, match=r'study.toml. .* workspace = "work-other"'):
            command(other)
    assert not is_marked(tmp_path)
    assert icuflow.run(study.replace(other)).built == []  # a renamed study keeps it


def test_force_and_deleting_both_train_again(study, tmp_path):
    result = CliRunner().invoke(main, ["run", str(study), "--force", "models/logistic"])
    assert result.output.count("built   ") == 1, result.output
    assert summary(study, "tasks/m/models/logistic").facts["seeds trained"] == 1
    assert icuflow.run(study).built == []
    shutil.rmtree(tmp_path / BUNDLE)
    assert build(study) == ["tasks/m/models/logistic"]
    assert summary(study, "tasks/m/models/logistic").facts["seeds trained"] == 1
    for name, message in {"logistic": "name one of", "tasks/m/reprot": "Did you mean"}.items():
        with pytest.raises(icuflow.UserError, match=message):
            icuflow.run(study, force=name)


@pytest.mark.parametrize("content", ["", "[1]", '{"folders": []}', '{"format": "x"}'])
def test_a_foreign_or_empty_marker_is_named(tmp_path, content):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/workspace.json").write_text(content)
    with pytest.raises(icuflow.UserError, match=r"workspace\.json is damaged, or not icuflow's"):
        icuflow.run(clinic_study(tmp_path))
    assert (tmp_path / "work/workspace.json").read_text() == content


def test_no_run_or_demo_writes_over_an_input(tmp_path):
    with pytest.raises(icuflow.UserError, match="lies where runs write"):
        icuflow.run(clinic_study(tmp_path, {"path": "work/sources/main"}))
    (tmp_path / "demo/synthetic-eicu").mkdir(parents=True)
    assert "exists already" in CliRunner().invoke(main, ["demo", str(tmp_path / "demo")]).output


def test_a_models_files_are_found_through_an_editable_install(tmp_path, monkeypatch):
    """pip's finder maps a package to a folder that is not on the path."""
    files = {
        "repo/lab/__init__.py": "",
        "repo/lab/nets.py": "import json, numpy, shared.parts\nfrom . import layers",
        "repo/lab/layers.py": "",
        "repo/lab/unused.py": "",
        "repo/shared/parts.py": "",
    }
    for name, code in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(code)
    finder = SimpleNamespace(
        find_spec=lambda name, *_: PathFinder.find_spec(name, [str(tmp_path / "repo")])
    )
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, finder])
    expected = sorted(str(tmp_path / name) for name in files if "unused" not in name)
    assert list(own_files("lab.nets:Net", tmp_path / "study")) == expected
