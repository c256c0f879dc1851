"""`icuflow fetch`, against a server of our own that is laid out like PhysioNet."""

import shutil

import pytest
from click.testing import CliRunner

import icuflow
from icuflow.cli import main
from icuflow.files import sha256
from tests.publisher import publishing
from tests.studies import build, table


@pytest.fixture
def server(tmp_path, synthetic, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo = shutil.copytree(synthetic / "mimic", tmp_path / "site/mimic-iv-demo/2.2")
    (demo / "LICENSE.txt").write_text("terms")
    (demo / "hosp/emar.csv.gz").write_text("never read")
    lines = [f"{sha256(path)} {path.relative_to(demo)}\n" for path in demo.rglob("*.*")]
    (demo / "SHA256SUMS.txt").write_text("".join([*lines, f"{'0' * 64} ../patients.csv.gz\n"]))
    (challenge := tmp_path / "site/challenge-2012/1.0.0").mkdir(parents=True)
    for name in ("set-a.tar.gz", "set-b.tar.gz", "Outcomes-a.txt", "Outcomes-b.txt"):
        (challenge / name).write_text(name)
    with publishing(tmp_path / "site") as server:
        yield server


def fetch(server, name):
    return CliRunner().invoke(main, ["fetch", name, "my data", *server.mirror])


def test_a_damaged_file_is_dropped_and_the_next_try_goes_on(server, tmp_path):
    server.cut = ["/mimic-iv-demo/2.2/hosp/labevents.csv.gz"]
    result = fetch(server, "mimic-iv-demo")
    assert result.exit_code == 1 and "labevents.csv.gz arrived damaged" in result.output
    assert not list(tmp_path.glob("my data/hosp/*labevents*")) + list(tmp_path.rglob("*.partial"))

    server.cut = []
    result = fetch(server, "mimic-iv-demo")
    assert "16 files in my data. 16 have a published checksum" in result.output
    assert "Open Database License" in result.output
    assert len(server.served) == 16 + 3  # the listing twice, and the damaged file
    assert (tmp_path / "my data/LICENSE.txt").read_text() == "terms"
    assert result.output.endswith("Next: icuflow init --mimic 'my data'\n")
    CliRunner().invoke(main, ["init", "--mimic", "my data"])
    assert "sources/mimic/events" in icuflow.status("study.toml")


def test_other_data_in_the_folder_are_never_replaced(server, tmp_path):
    (mine := tmp_path / "my data/hosp/patients.csv.gz").parent.mkdir(parents=True)
    mine.write_text("the full database")
    result = fetch(server, "mimic-iv-demo")
    assert result.exit_code == 2 and "is not that of mimic-iv-demo" in result.output
    assert list(mine.parent.iterdir()) == [mine] and mine.read_text() == "the full database"


def test_with_no_published_checksums_the_length_is_checked(server, tmp_path):
    server.cut = ["/challenge-2012/1.0.0/set-b.tar.gz"]
    assert "set-b.tar.gz arrived damaged" in fetch(server, "challenge-2012").output
    server.cut = []
    assert "4 files in my data. 0 have" in fetch(server, "challenge-2012").output
    assert "Attribution License" in (tmp_path / "my data/CREDIT.txt").read_text()
    CliRunner().invoke(main, ["init", "--challenge", "my data"])
    assert "tasks/mortality/challenge/cohort" in icuflow.status("study.toml")


@pytest.mark.parametrize(
    ("name", "code", "message"), [("eicu-demo", 1, "Error 404"), ("mimic-demo", 2, "Did you mean")]
)
def test_failures_are_named(server, name, code, message):
    result = fetch(server, name)
    assert result.exit_code == code and message in result.output


def test_a_folder_of_records_is_fetched_by_its_page(server, tmp_path):
    for hospital, number in ("A", 1), ("A", 2), ("B", 100_001):
        folder = tmp_path / f"site/challenge-2019/1.0.0/training/training_set{hospital}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"p{number:06}.psv").write_text("HR|ICULOS|SepsisLabel\n80|1|0\n")
    server.cut = ["/challenge-2019/1.0.0/training/training_setA/p000002.psv"]
    assert "p000002.psv arrived damaged" in fetch(server, "challenge-2019").output
    server.cut = []
    assert "3 files in my data" in fetch(server, "challenge-2019").output
    CliRunner().invoke(main, ["init", "--sepsis2019", "my data"])
    build(study := tmp_path / "study.toml", until="cohort")
    assert table(study, "tasks/sepsis/sepsis2019/examples")["group"].to_list() == ["A", "A", "B"]
