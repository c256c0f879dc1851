"""Names from data stay text: in the report, its exports and a patient's page."""

import numpy as np
import polars as pl

import icuflow
from tests.browser import opened
from tests.studies import build, table, write_study

MARKUP, FORMULA = "<img src=x onerror=alert(1)>$a_", "=1+1 & 50%"


def test_names_from_data_stay_text_and_the_report_holds_no_ids(tmp_path, page):
    random = np.random.default_rng(0)
    ids = [f"</script>../id-{number}" for number in range(500)]
    level = random.normal(size=500)
    people = {"subject_id": ids, "died": level + random.normal(size=500) > 0, "outtime": 99}
    people |= {"insurance": [MARKUP, FORMULA] * 250, "group": [MARKUP] * 250 + [FORMULA] * 250}
    pl.DataFrame(people).write_parquet(tmp_path / "patients.parquet")
    events = {"subject_id": ids, "time": 1, "concept": "lactate", "value": 5 + level}
    pl.DataFrame(events).write_parquet(tmp_path / "events.parquet")
    top = {
        "sources": {"main": {"kind": "table", "path": ".", "time_unit": "hours"}},
        "concepts": {"lactate": {"unit": MARKUP}},
    }
    build(
        study := write_study(
            tmp_path, {"table": "."}, top, models=["logistic"], seeds=[1], test_share=0.4
        )
    )

    folder = tmp_path / "work/tasks/m"
    auroc = table(study, "tasks/m/metrics").filter(split="test", metric="auroc")["value"].item()
    with opened(page, folder / "report.html"):
        assert page.locator(".cards b").first.inner_text() == f"{auroc:.3f}"
        assert MARKUP in page.locator("#table-one").inner_text()
        assert (
            "We fitted logistic regression (logistic), and averaged each over the seeds 1."
            in page.content()
        )
    exports = {path.name: path.read_text() for path in folder.glob("exports/*")}
    assert f"'{FORMULA}" in exports["table-one.csv"] and r"=1+1 \& 50\%" in exports["table-one.tex"]
    assert "&lt;img src=x" in exports["main-subgroups.svg"]
    assert "/id-" not in (folder / "report.html").read_text() + "".join(exports.values())

    path = icuflow.explain(study, ids[0])
    assert path.parent == folder / "main/patients"
    with opened(page, path):
        assert ids[0] in page.locator("p").first.inner_text() and not page.locator("img").count()
        assert MARKUP in page.locator(".multiples").text_content()
