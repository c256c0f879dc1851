"""What release 0.1.0 stored still opens, and its manual's examples still run.

`releases/record.py` made the archive, with 0.1.0 itself on generated data.
"""

import re
import shutil
import sys
import tarfile
import tomllib
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import icuflow
from icuflow.assets.definitions import definitions_of
from icuflow.assets.execution import open_instance
from icuflow.assets.home import Home
from icuflow.assets.listener import Listener
from icuflow.cli import main
from icuflow.store.workspace import Workspace
from icuflow.workflow.plan import Plan
from tests.publisher import follow_the_first_study
from tests.studies import FEW_CONCEPTS, assert_same_scores, blocks, build, table, toml, write_study
from tests.timelines import measured

RELEASE = Path(__file__).parent / "releases" / "0.1.0"
STUDY = tomllib.loads((RELEASE / "study.toml").read_text())
BUNDLES = [
    (name, model)
    for name, task in STUDY["tasks"].items()
    for model in [*task["models"], "ensemble"]
]
QUICK = {"seeds": [1], "models": ["logistic", "lightgbm"]}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The current folder, as a user of 0.1.0 left it."""
    with tarfile.open(RELEASE / "stored.tar.xz") as archive:
        archive.extractall(tmp_path)
    shutil.copy(RELEASE / "study.toml", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_models", raising=False)
    return tmp_path


@pytest.mark.parametrize(("task", "model"), BUNDLES)
def test_a_bundle_gives_its_recorded_scores(stored, task, model):
    source = STUDY["sources"][STUDY["tasks"][task]["source"]]
    bundle = icuflow.load_model(f"work/tasks/{task}/models/{model}")
    scores = bundle.predict(source["kind"], source["path"]).predictions
    recorded = pl.read_parquet(f"scores/{task}.parquet").filter(model=model)
    assert scores.height == recorded.height
    assert_same_scores(recorded, scores, tolerance=1e-4)


@pytest.mark.slow
def test_the_workspace_keeps_its_history_and_is_brought_up_to_date(stored):
    before = {path for path in Path("work/tasks").rglob("*") if path.is_file()}
    reasons = {step: status.reasons for step, status in icuflow.status("study.toml").items()}
    assert reasons["tasks/mortality/models/coi"] != ("not built yet",)
    icuflow.run("study.toml")
    assert all(status.is_current for status in icuflow.status("study.toml").values())
    gone = [path for path in before if not path.exists() and "manifest" not in path.name]
    # An ensemble's members may change, and a report no longer exports figures of few patients.
    assert [x for x in gone if x.parents[1].name != "ensemble" and x.parent.name != "exports"] == []
    with open_instance(Home(Workspace(stored / "work"))) as history:
        assert [run.is_success for run in history.get_runs()] == [True, True]


def test_the_export_gives_the_cohort_and_values_that_it_was_made_from(stored):
    task = STUDY["tasks"]["mortality"]
    study = write_study(
        stored / "again", {"meds": stored / "meds"}, window_hours=12, concepts=task["concepts"]
    )
    build(study, only="observations")
    old = stored / "work/tasks/mortality/mimic"
    columns = ["subject_id", "stay_id", "label", "split", "age", "sex"]
    cohort = table(study, "tasks/m/main/cohort")
    assert cohort[columns].equals(pl.read_parquet(old / "cohort.parquet")[columns])
    values = pl.read_parquet(old / "observations.parquet").remove(concept="urine")
    assert values.join(table(study, "tasks/m/main/observations"), values.columns, "anti").is_empty()


def write_examples_data(folder, synthetic):
    """The files that the manual's studies name."""
    shutil.copytree(synthetic / "mimic", folder / "mimiciv/3.1")
    shutil.copytree(synthetic / "eicu", folder / "eicu-crd/2.0")
    people = pl.DataFrame({"mrn": range(40)}).with_columns(
        bmi=25, died=pl.col("mrn") % 2, outtime=9
    )
    people.write_csv(folder / "clinic/people.csv")
    people.select("mrn", drawn=1, reported=1.5, test=pl.lit("SCr"), result=1.1).write_parquet(
        folder / "clinic/labs.parquet"
    )
    people.select("mrn", time=1, systolic_cuff=0, sbp=120, grip=30).write_csv(
        folder / "clinic/visits.csv"
    )
    start = datetime(2150, 1, 1, 8)
    record = [
        (-500_000, "MEDS_BIRTH", None),
        (0, "UNIT_ADMISSION", None),
        (1, "LAB//220045//bpm", 80),
        (1, "LAB//223761", 98.6),
        (2, "LAB//CREAT//umol/L", 88.4),
        (90, "ICU_DISCHARGE", None),
        (99, "HOSPITAL_DISCHARGE", None),
    ]
    rows = [(p, start + timedelta(hours=h), code, x) for p in range(40) for h, code, x in record]
    schema = {"subject_id": int, "time": datetime, "code": str, "numeric_value": float}
    (folder / "meds/data").mkdir(parents=True)
    pl.DataFrame(rows, schema, orient="row").write_parquet(folder / "meds/data/0.parquet")


def as_study(text, **changes):
    """A part of a study, with the source that the manual assumes and settings that are quick."""
    fields = tomllib.loads(text)
    fields.setdefault("sources", {"mimic": {"kind": "mimic-iv", "path": "data/mimiciv/3.1"}})
    for task in fields.get("tasks", {}).values():
        task.update(changes | task | {"seeds": [1]})
        for name in set(task["models"]) & {"coi", "coi_paper"}:
            task["settings"][name]["epochs"] = 1
    Path("study.toml").write_text("".join(f"{k} = {toml(v)}\n" for k, v in fields.items()))
    return Path("study.toml").absolute()


@pytest.fixture
def manual(stored, synthetic):
    shutil.rmtree("work")
    shutil.rmtree("meds")
    write_examples_data(stored / "data", synthetic)
    return stored / "manual"


@pytest.mark.parametrize(
    ("page", "number"), [("study", 0), ("study", 1), *(("extending", n) for n in range(4))]
)
def test_a_task_in_the_manual_is_scored(manual, page, number):
    study = as_study(blocks(manual / f"{page}.md", "toml")[number], **QUICK, concepts=FEW_CONCEPTS)
    build(study, only="predictions")
    [(name, task)] = tomllib.loads(study.read_text())["tasks"].items()
    assert set(table(study, f"tasks/{name}/predictions")["model"]) >= set(task["models"])


@pytest.mark.parametrize(
    ("number", "source", "values"),
    [
        (0, "clinic", {"bmi": 25, "creatinine": 1.1, "grip_strength": 30, "systolic_cuff": 120}),
        (1, "hospital", {"creatinine": 1, "heart_rate": 80, "temperature": 37}),
    ],
)
def test_a_source_in_the_manual_is_read(manual, number, source, values):
    build(study := as_study(blocks(manual / "data.md", "toml")[number]))
    found = dict(measured(table(study, f"sources/{source}/events"))["concept", "value"].rows())
    assert found == pytest.approx(values, rel=1e-3)


def test_the_manuals_concept_is_read(manual, real_data):
    text = blocks(manual / "data.md", "toml")[2]
    text += f"[sources.mimic]\nkind = 'mimic-iv'\npath = {toml(real_data / 'mimic-iv-demo')}"
    build(study := as_study(text), only="events")
    assert table(study, "sources/mimic/events").filter(concept="peep")["value"].median() == 5


def test_the_manuals_schedule_and_cluster_are_planned(manual):
    plan = Plan.load(as_study("\n".join(blocks(manual / "operating.md", "toml"))))
    [schedule] = definitions_of(plan, Listener()).schedules
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 2 * * *", "Europe/Paris")
    assert (plan.study.cluster.address, plan.study.cluster.gpus_per_fit) == ("auto", 0.25)


@pytest.mark.slow
def test_the_manuals_python_runs(manual):
    as_study(blocks(manual / "study.md", "toml")[0], **QUICK, concepts=FEW_CONCEPTS)
    exec(blocks(manual / "outputs.md", "python")[0], found := {})
    assert found["scores"].predictions.height > 0 and len(found["graphs"]) > 0
    assert Path("meds/labels/outcome").exists()


def test_the_manuals_commands_and_options_exist(manual):
    text = "\n".join(page.read_text() for page in manual.iterdir())
    commands = re.findall(r"(?m)(?:^|`|\$ )icuflow ([a-z]+) ([A-Z\[-][^`#\n]*|\w+\.toml)", text)
    assert len({name for name, _ in commands}) == 9
    for name, rest in commands:
        options = {option for known in main.commands[name].params for option in known.opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= options, (name, rest)


def test_the_readmes_commands_run(manual):
    Path("study.toml").unlink()
    init, run, _ = (
        line.partition("#")[0] for line in blocks(manual / "README.md", "sh")[1].splitlines()
    )
    for line in (init, f"{run} --until cohort"):
        result = CliRunner().invoke(main, line.split()[1:])
        assert result.exit_code == 0, result.output
    assert pl.read_parquet("work/tasks/mortality/eicu/cohort.parquet").height > 10


@pytest.mark.slow
def test_the_manuals_first_study_runs(stored, real_data, monkeypatch):
    (stored / "first").mkdir()
    monkeypatch.chdir(stored / "first")
    (few := stored / "few/challenge-2012").mkdir(parents=True)
    for name in "ab":
        shutil.copy(real_data / f"challenge-2012/Outcomes-{name}.txt", few)
        file = f"set-{name}.tar.gz"
        with (
            tarfile.open(real_data / "challenge-2012" / file) as whole,
            tarfile.open(few / file, "w:gz") as part,
        ):
            for member in whole:
                if re.search(r"7[0-7]\.txt$", member.name):
                    part.addfile(member, whole.extractfile(member))
    follow_the_first_study(
        stored / "manual/first-study.md", few.parent, 'models = ["lightgbm", "logistic"]\n'
    )
    scored, unscored = (pl.read_parquet(f"risks{x}.parquet").height for x in ("", ".unscored"))
    stays = pl.read_parquet("work/sources/challenge/stays.parquet").height
    assert scored + unscored == stays > 500 and unscored < 15  # a few have next to no values


@pytest.mark.slow
def test_the_example_studies_reach_their_cohorts(stored, real_data):
    shutil.rmtree("data")
    (stored / "data").symlink_to(real_data)
    examples = sorted(stored.glob("examples/*.toml"))
    assert len(examples) == 7
    for study in examples:
        study.write_text(study.read_text().replace("mimiciv/3.1", "mimic-iv-demo"))
        assert any(step.endswith("/cohort") for step in build(study, only="/cohort"))
