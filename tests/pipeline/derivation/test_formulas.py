"""The engine against a plain loop, and formulas in a study."""

import numpy as np
import polars as pl
import pytest

from icuflow.errors import UserError
from icuflow.pipeline.derivation.formulas import Formula
from icuflow.pipeline.derivation.timeline import HOUR, NEVER, ROOM, Rows, on_axis
from tests.clinic import clinic_study
from tests.handmade import CREATININE, HEART_RATE, Mimic
from tests.studies import build, summary, table, toml
from tests.timelines import changes

TAKES = {
    "last": lambda x: x[-1],
    "min": min,
    "max": max,
    "sum": sum,
    "mean": np.mean,
    "count": len,
}
ARRIVALS = on_axis(np.arange(3), 0)


def random_rows(seed):
    """On whole hours, so that many fall on a window's edge. Some are filed late or revised."""
    random = np.random.default_rng(seed)
    stay = random.integers(3, size=60)
    time = np.sort(on_axis(stay, HOUR * random.integers(-5, 40, 60)))
    known = time + HOUR * random.choice([0, 0, 1, 4, 9], 60)
    revised = known + HOUR * random.integers(1, 8, 60)
    until = np.where(random.random(60) < 0.2, revised, on_axis(time // ROOM, NEVER))
    return Rows(time, known, until, random.integers(1, 9, 60).astype(float), False)


def seen(rows, moment):
    return (rows.known <= moment) & (moment < rows.until) & (rows.known // ROOM == moment // ROOM)


def computed(part, rows, **concept):
    formula = Formula.of("y", {"formula": "x", "parts": {"x": part}, **concept})
    return formula.compute(rows, ARRIVALS, ARRIVALS + 60 * HOUR)


@pytest.mark.parametrize("take", TAKES)
@pytest.mark.parametrize("hours", [None, 1, 7])
def test_a_state_is_at_every_moment_what_a_loop_over_the_known_rows_gives(take, hours):
    for seed in range(5):
        rows = random_rows(seed)
        found = computed({"take": take, "hours": hours}, {"x": rows}, state="status")
        for moment in (ARRIVALS[:, None] + HOUR * np.arange(55)).ravel():
            values = rows.value[seen(rows, moment) & (rows.time > moment - (hours or 99) * HOUR)]
            expected = TAKES[take](values) if len(values) else np.nan
            [*_, value] = [np.nan, *found.value[seen(found, moment)]]
            assert value == pytest.approx(expected, nan_ok=True, abs=1e-5)
        assert (found.time <= found.known).all()


@pytest.mark.parametrize("take", TAKES)
@pytest.mark.parametrize("after", [0, 3, -2])
def test_a_measurement_is_revised_as_its_parts_become_known(take, after):
    for seed in range(3):
        rows, anchors = random_rows(seed), random_rows(seed + 99)
        part = {"take": take, "hours": 6, "hours_after": after}
        found = computed(part, {"x": rows, "anchor": anchors}, at=["anchor"])
        for moment in (ARRIVALS[:, None] + HOUR * np.arange(55)).ravel():
            expected = {}
            for time in np.unique(anchors.time[seen(anchors, moment)]):
                start = time - 6 * HOUR + (take == "sum")
                is_inside = (start <= rows.time) & (rows.time <= time + after * HOUR)
                if len(values := rows.value[seen(rows, moment) & is_inside]):
                    expected[time] = TAKES[take](values)
            current = found[seen(found, moment)]
            assert len(current.time) == len(expected)
            assert dict(zip(current.time, current.value, strict=True)) == pytest.approx(expected)


def test_a_value_from_before_the_stay_never_lapses_from_a_window_with_no_start():
    time = ARRIVALS[:1] - HOUR
    rows = Rows(time, time, ARRIVALS[:1] + NEVER, np.ones(1), False)
    found = computed({"take": "max", "hours": 30}, {"x": rows}, state="status", first_hours=24)
    assert found.value.tolist() == [1] and found.known.tolist() == [ARRIVALS[0] + 24 * HOUR]


def own(**concept):
    return {"kind": "lab", "unit": "x", "valid": {"min": -100, "max": 1000}} | concept


@pytest.fixture
def mimic(tmp_path):
    source = Mimic(tmp_path)
    source.person(1)
    source.lab(1, 1, CREATININE, 1.0)
    source.lab(1, 10, CREATININE, 1.5, stored=12)
    source.chart(1, 11, HEART_RATE, 80)
    return source


def test_a_studys_formulas_build_on_each_other_and_are_inputs(mimic):
    parts = {"creatinine": {}, "lowest": {"of": "creatinine", "take": "min", "hours": 48}}
    concepts = {
        "rise": own(formula="creatinine - lowest", parts=parts),
        "alarm": own(
            formula="CASE WHEN rise > 0.3 THEN heart_rate ELSE 0 END",
            parts={"rise": {"hours": 6}, "heart_rate": {}},
            state="status",
        ),
    }
    study = mimic.study({"concepts": concepts})
    build(study, only=("main/hourly",))
    assert changes(study, "rise") == [(1, 1, 0), (10, 12, 0.5)]
    assert changes(study, "alarm") == [(0, 0, 0), (10, 12, 80), (16, 16, 0)]
    hourly = table(study, "tasks/m/main/hourly")["alarm"].to_list()
    assert hourly == [*[0] * 12, *[80] * 4, *[0] * 32]


@pytest.mark.parametrize(
    ("concepts", "message"),
    [
        ({"a": own(formula="a", parts={"a": {}})}, "a needs a, which is a circle"),
        ({"a": own(formula="creatinin", parts={"creatinin": {}})}, "creatinine"),
        ({"a": own(formula="x +", parts={"x": {"of": "creatinine"}})}, "concepts.a.formula"),
        ({"a": own(formula="y", parts={"x": {"of": "creatinine"}})}, "over the parts x"),
        ({"a": own(formula="x - avg(x)", parts={"x": {"of": "creatinine"}})}, "other rows"),
        ({"a": own(formula="1")}, "go together"),
        ({"a": own(formula="x", parts={"x": {"of": "bun", "cuts": [1]}})}, "one more of `points`"),
        (
            {"a": own(formula="bun", parts={"bun": {"hours_after": 1}}, state="status")},
            "a state takes no",
        ),
    ],
)
def test_a_mistake_in_a_formula_is_named(mimic, concepts, message):
    with pytest.raises(UserError, match=message):
        build(mimic.study({"concepts": concepts}), only=("main/events",))


def test_leaving_a_concept_out_leaves_out_the_scores_that_show_it(mimic):
    study = mimic.study(exclude_concepts=["creatinine"])
    build(study, only=("main/hourly",))
    inputs = set(table(study, "tasks/m/main/hourly").columns)
    assert "sofa_liver" in inputs and not inputs & {"sofa", "sofa_renal", "aki_stage"}


def test_a_whole_definition_replaces_ours(mimic):
    mimic.chart(1, 3, 224700, 9)
    mimic.chart(1, 4, 220339, 5)
    items = {"mimic-iv": [{"table": "chartevents", "item": 224700}]}
    study = mimic.study({"concepts": {"peep": own(**items), "sofa": own(**items)}})
    build(study, only=("main/events",))
    events = table(study, "sources/main/events")
    assert changes(study, "peep") == changes(study, "sofa") == [(3, 3, 9)]
    assert events.filter(pl.col("concept") == "sepsis").is_empty()  # its SOFA is in points


def test_a_formula_whose_part_a_table_lacks_leaves_a_note(tmp_path):
    study = clinic_study(tmp_path)
    concepts = {"double": own(formula="2 * markr", parts={"markr": {}})}
    study.write_text(f"{study.read_text()}concepts = {toml(concepts)}")
    build(study, only=("main/events",))
    assert "no value for: double" in summary(study, "sources/main/events.parquet").notes[0]
