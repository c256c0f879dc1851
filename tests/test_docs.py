"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shutil
import sys
import tomllib

import polars as pl
import pytest

import icuflow
from icuflow.cli import main
from icuflow.workflow.plan import Plan
from tests import manual_tables
from tests.studies import (
    FEW_CONCEPTS,
    ROOT,
    assert_same_scores,
    blocks,
    build,
    summary,
    table,
    toml,
)

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def how_to(task, folder, synthetic):
    """The example on generated data, with one seed and few variables so that it is quick."""
    [text] = [block for block in blocks("docs/extending.md", "toml") if f"[tasks.{task}]" in block]
    quick = "seeds = [1]\n" + ("" if "concepts" in text else f"concepts = {toml(FEW_CONCEPTS)}\n")
    source = toml({"kind": "mimic-iv", "path": synthetic / "mimic"})
    study = folder / "study.toml"
    study.write_text(f"sources.mimic = {source}\n" + text.replace("source =", quick + "source ="))
    return study


def test_another_window_and_outcome(tmp_path, synthetic):
    study = how_to("first_day", tmp_path, synthetic)
    build(study, only=("scores/logistic", "hourly_tensors"))
    cohort = table(study, "tasks/first_day/mimic/cohort")
    assert cohort["age"].min() >= 65 and 1.5 <= cohort["length_of_stay_days"].min() < 2
    assert icuflow.load_hourly(study).values.shape == (cohort.height, 12, 3)


def test_an_own_cohort_and_label(tmp_path, synthetic):
    study = how_to("long_stay", tmp_path, synthetic)
    build(study, only="scores/logistic")
    cohort = table(study, "tasks/long_stay/mimic/cohort")
    assert set(cohort["unit_type"]) == {"medical", "surgical"}
    assert ((cohort["length_of_stay_days"] > 4) == cohort["label"]).all()


def test_own_examples(tmp_path, synthetic):
    build(study := how_to("next_lactate", tmp_path, synthetic), until="cohort")
    examples = table(study, "tasks/next_lactate/mimic/examples")
    assert set(examples["hour"]) == {24} and examples["number"].n_unique() > 10


def test_an_own_model(tmp_path, synthetic, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    study, [code] = how_to("mine", tmp_path, synthetic), blocks("docs/extending.md", "python")
    (tmp_path / "my_models.py").write_text(
        code.replace("nn.ReLU()", "parts.ACTIVATION") + "import parts\n"
    )
    (tmp_path / "parts.py").write_text("import torch\nACTIVATION = torch.nn.ReLU()\n")
    build(study, only="predictions")
    before = table(study, "tasks/mine/predictions").filter(model="last_hour")
    assert set(table(study, "tasks/mine/metrics")["model"]) == {"logistic", "last_hour", "ensemble"}
    scores = icuflow.load_model(tmp_path / "work/tasks/mine/models/last_hour").predict(
        "mimic-iv", synthetic / "mimic"
    )
    assert_same_scores(before, scores.predictions)

    # The same process must notice an edit to a file that the model imports, and use the new code.
    (tmp_path / "parts.py").write_text("import torch\nACTIVATION = torch.nn.Sigmoid()\n")
    assert icuflow.status(study)["tasks/mine/models/last_hour"].reasons == (
        "code changed: parts.py",
    )
    assert "tasks/mine/models/logistic" not in build(study, only="predictions")
    after = table(study, "tasks/mine/predictions").filter(model="last_hour")
    assert not after["prediction"].equals(before["prediction"])


def test_a_search(tmp_path, synthetic):
    study = how_to("tuned", tmp_path, synthetic)
    build(study, only="models/lightgbm")
    folder = tmp_path / "work/tasks/tuned"
    trials = pl.DataFrame(json.loads((folder / "searches/lightgbm.json").read_text())["trials"])
    best = trials.row(trials["score"].arg_max(), named=True)
    used = json.loads((folder / "models/lightgbm/bundle.json").read_text())["settings"]
    assert (used["num_leaves"], used["learning_rate"]) == (
        best["num_leaves"],
        best["learning_rate"],
    )
    assert summary(study, "tasks/tuned/searches/lightgbm.json").facts["trials"] == 6


@pytest.mark.slow
def test_the_python_example(tmp_path, synthetic, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(synthetic, "data")
    first = blocks("docs/study.md", "toml")[0].replace("iv/3.1", "").replace("-crd/2.0", "")
    quick = f'concepts = {toml(FEW_CONCEPTS)}\nseeds = [1]\nmodels = ["logistic", "lightgbm"]\n'
    (tmp_path / "study.toml").write_text(first + quick)
    exec(blocks("docs/outputs.md", "python")[0], found := {})
    assert found["scores"].predictions.height >= len(found["graphs"]) > 0
    assert (tmp_path / "meds/labels/outcome").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_studies_are_valid_and_commands_exist(page, tmp_path):
    for text in blocks(page, "toml"):
        fields = tomllib.loads(text.replace("my_models:LastHour", "bilstm"))
        fields.setdefault("sources", {"mimic": {"kind": "mimic-iv", "path": "data"}})
        (study := tmp_path / "study.toml").write_text(
            "".join(f"{name} = {toml(value)}\n" for name, value in fields.items())
        )
        assert Plan.load(study).steps
    for name, rest in re.findall(
        r"(?m)(?:^|`|\$ )icuflow (\w+)([^`#\n]*)(?:`|#|$)", page.read_text()
    ):
        if name in main.commands:
            options = {option for known in main.commands[name].params for option in known.opts}
            assert set(re.findall(r"--[\w-]+", rest)) <= options, (name, rest)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ], target


def test_the_page_of_tables_follows_from_the_schemas():
    assert (ROOT / "docs/tables.md").read_text() == manual_tables.page(), "Run: make tables"
