"""No count under 11 leaves the workspace, and none can be worked out from those that do."""

import itertools
import re
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

from icuflow.assets.metadata import output_metadata
from icuflow.outcomes.binary.analysis import ANALYSIS
from icuflow.pipeline.evaluation.analysis import subgroups_of
from icuflow.pipeline.evaluation.description import table_one
from icuflow.pipeline.evaluation.people import as_shown
from icuflow.pipeline.examples import shown_attrition
from icuflow.pipeline.small_cells import least_share, merged, pooled
from icuflow.workflow.plan import Plan
from tests.clinic import clinic, clinic_study, save
from tests.studies import build

LEVELS = {
    "split": ["train", "validation", "test"],
    "label": [0, 1],
    "sex": ["female", "male", None],
    "age_band": ["18-44", "45-64", "65-79", "80+"],
    "ethnicity": ["Asian", "Black", "White", None],
    "insurance": ["a", "b"],
    "unit_type": ["medical", "neuro", "surgical"],
    "group": [f"hospital {n}" for n in range(15)],
}


def is_enough(counts):
    return sum(counts) >= 11


def test_the_rule_by_hand():
    assert merged([3, 25, 12, 40, 2], is_enough) == [[3, 25], [12], [40, 2]]
    assert merged([3, 2], is_enough) == [[3, 2]]
    assert pooled([3, 25, 12, 2], is_enough) == ([25], [3, 2, 12])
    assert [least_share(part, 100) for part in (10, 11, 89, 95, 100)] == [
        None,
        0.11,
        0.89,
        0.9,
        0.9,
    ]


def test_knowing_the_rule_does_not_pin_a_small_count():
    """Each small count has another value under which the very same would be shown."""
    by_output = defaultdict(list)
    for counts in itertools.product(range(25), repeat=3):
        by_output[tuple((len(run), sum(run)) for run in merged(counts, is_enough))].append(counts)
    for output, cohorts in by_output.items():
        if all(11 <= total < 25 for _, total in output):
            assert all(len(set(cell)) > 1 or cell[0] >= 11 for cell in zip(*cohorts, strict=True))


def can_be_worked_out(wanted, known):
    """Whether sums and differences of the known sets of possible people give the wanted one."""
    weights = np.linalg.lstsq(known.T, wanted.T)[0]
    return np.abs(known.T @ weights - wanted.T).max(axis=0) < 1e-6


@pytest.mark.parametrize("seed", range(60))
def test_no_small_count_follows_from_table_one_and_the_subgroups(seed):
    random = np.random.default_rng(seed)
    size = int(random.choice([9, 25, 60, 150, 400, 1500]))
    columns = {
        name: pl.Series(levels)[
            random.choice(len(levels), size, p=random.dirichlet([0.8] * len(levels)))
        ]
        for name, levels in LEVELS.items()
    }
    people = pl.DataFrame(columns).with_columns(subject_id=pl.int_range(size), predicted_at=0)
    shown = as_shown(people)
    # An attacker reasons about anyone who could be in the cohort, not about those who are.
    anyone = pl.DataFrame(
        {name: pl.Series(x)[random.integers(len(x), size=3000)] for name, x in LEVELS.items()}
    )
    anyone, people = (
        rows.with_columns(
            pl.col(pl.String).fill_null("unknown"),
            outcome=pl.col("label").replace_strict({0: "no", 1: "yes"}),
        )
        for rows in (anyone, people)
    )

    def within(attribute, name):
        return pl.lit(True) if name == "all" else pl.col(attribute).is_in(name.split(" or "))

    published = []
    for split, attribute, level, count, _ in table_one(shown).drop_nulls("people").rows():
        published.append(within("split", split) & within(attribute, level))
        assert people.filter(published[-1]).height == count >= 11
    tested = shown.filter(shown_split="test")
    for attribute in ("sex", "age_band", "ethnicity", "insurance", "group"):
        cells = subgroups_of(tested, attribute, ANALYSIS.smallest_count)
        for level in cells if len(cells) > 1 else ():
            cell = (
                ~pl.col(attribute).is_in([*cells])
                if level == "others"
                else within(attribute, level)
            )
            for label in (0, 1):  # a subgroup's metrics may give away its outcomes
                published.append((pl.col("split") == "test") & cell & (pl.col("label") == label))
                assert people.filter(published[-1]).height >= 11

    hidden = [
        (pl.col("split") == split) & (pl.col(attribute) == level) & outcome
        for split in LEVELS["split"]
        for attribute in LEVELS
        for level in people[attribute].unique()
        for outcome in (pl.lit(True), pl.col("label") == 0, pl.col("label") == 1)
    ]
    hidden = [cell for cell in hidden if 0 < people.filter(cell).height < 11]
    assert hidden

    def as_rows(cells):
        return anyone.select(cell.alias(str(n)) for n, cell in enumerate(cells)).to_numpy().T * 1.0

    assert not published or not can_be_worked_out(as_rows(hidden), as_rows(published)).any()


def test_the_attack_finds_a_count_beside_its_total():
    assert can_be_worked_out(
        np.array([[0, 1, 0], [0, 1, 1]]), np.array([[1, 1, 1], [1, 0, 0]])
    ).tolist() == [False, True]


@pytest.mark.parametrize("seed", range(200))
def test_the_cohort_flow_shows_no_small_count_or_difference(seed):
    *removed, left = np.random.default_rng(seed).choice([0, 1, 4, 10, 11, 30], 5).tolist()
    remaining = left + np.r_[np.cumsum(removed[::-1])[::-1], 0]
    attrition = pl.DataFrame(
        {"rule": list("abcde"), "removed": [0, *removed], "remaining": remaining}
    )
    rows = shown_attrition(attrition)
    sizes = [int(row["remaining"]) for row in rows if row["remaining"].isdecimal()]
    removals = [int(row["removed"]) for row in rows if row["removed"].isdecimal()]
    assert min([*sizes, *removals, *-np.diff(sizes), 11]) >= 11
    assert not sizes or left >= 11 or rows[-1]["removed"] == "not shown"
    assert set(sizes) <= set(remaining)


def test_a_small_study_shows_no_small_count_in_its_exports_or_the_ui(tmp_path):
    events, patients = clinic(60)
    person = pl.col("subject_id")
    patients = patients.with_columns(
        age=pl.when(person < 4).then(9).otherwise("age"),
        died=person % 10 == 0,
        insurance=person // 57,
    )
    save(tmp_path / "data", events.remove(person > 3, concept="glucose"), patients)
    build(study := clinic_study(tmp_path, min_age=18))
    exports = tmp_path / "work/tasks/m/exports"
    assert not (exports / "main-models.csv").exists()
    counts = {
        "table-one": "^(train|valid|test).*$",
        "cohort-flow": "^Rem.*$",
        "ledger-main": "Rows",
    }
    for name, columns in counts.items():
        cells = pl.read_csv(exports / f"{name}.csv", infer_schema=False).select(columns)
        assert cells.width and not [
            x for x in cells.to_numpy().flat if re.match(r"([1-9]|10)( |$)", x or "")
        ]
    assert "not shown" in (exports / "cohort-flow.csv").read_text()  # 60 less 57 would be the 3

    workspace, allowed = (
        Plan.load(study).workspace(),
        re.compile("seeds|variables|features|second|weight|step"),
    )
    for step in Plan.load(study).steps:
        manifest = workspace.stored_manifest(step)
        shown = [output_metadata(step, manifest, workspace.root, True)]
        shown += [row for name, rows in manifest.summary.tables.items() for row in rows]
        for name, value in (item for row in shown for item in row.items()):
            assert allowed.match(name) or not re.fullmatch("[1-9]|10", str(value)), (
                step.name,
                name,
            )
    assert (
        "Too few patients were held out"
        in (exports.parent / "models/logistic/model-card.md").read_text()
    )
