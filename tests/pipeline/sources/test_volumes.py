"""A volume counts once, net of irrigant, and covers the time since the entry before."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import icuflow
from icuflow.pipeline.sources.volumes import net_of_inflow
from tests.handmade import HEART_RATE, Eicu, Mimic, at
from tests.pipeline.sources.test_mimic import hourly
from tests.studies import build, table

FOLEY, VOID, IRRIGANT_IN, IRRIGANT_OUT = 226559, 226560, 227488, 227489


def urine(folder, entries, **task):
    mimic = Mimic(folder)
    mimic.person(1)
    for entry in entries:
        mimic.output(1, *entry)
    return hourly(mimic, "urine", **task)


def test_a_shifts_total_is_spread_over_its_hours_and_judged_by_them(tmp_path):
    eicu = Eicu(tmp_path)
    eicu.stay(1)
    for minute, volume in [(719, 2600), (779, 2600), (899, 90), (2879, 2400)]:
        row = {"intakeoutputoffset": minute, "cellpath": "I&O|Output (ml)|Urine"}
        eicu.add("intakeOutput", patientunitstayid=1, cellvaluenumeric=volume, **row)
    found = hourly(eicu, "urine")
    assert sum(found[hour] for hour in range(12)) == 2600
    assert found == pytest.approx(
        dict.fromkeys(range(12), 2600 / 12)
        | dict.fromkeys(range(12, 15), 30)  # 2,600 mL in one hour is impossible
        | dict.fromkeys(range(24, 48), 100),  # an entry covers a day at most
        abs=0.05,
    )


def test_steps_of_another_width_and_the_fill_with_zeros(tmp_path):
    entries = [(-1, FOLEY, 500), (0.9, FOLEY, 100), (1.9, FOLEY, 60)]
    assert urine(tmp_path, entries, bin_hours=0.5) == {0: 50, 0.5: 50, 1: 30, 1.5: 30}
    assert urine(tmp_path, entries, bin_hours=0.5, volume_fill="zero") == {0.5: 100, 1.5: 60}


def test_no_record_is_not_anuria(tmp_path):
    mimic = Mimic(tmp_path)
    for person, volume in [(1, 50), (2, 150), (3, None)]:
        mimic.person(person, period="2011 - 2013" if volume else "2020 - 2022")
        mimic.chart(person, 1, HEART_RATE, 80)
        for hour in range(24 * bool(volume)):
            mimic.output(person, hour, FOLEY, volume)
    build(study := mimic.study(test_groups=["2020 - 2022"]), until="features")
    found = icuflow.load_hourly(study)
    values, mask = (x[..., found.variables.index("urine")] for x in (found.values, found.mask))
    assert not mask[2].any() and values[2].tolist() == [0] * 48  # the training mean
    assert not mask[0, 24:].any() and (values[0] == values[0, 0]).all()


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([(0, IRRIGANT_IN, 2000), (0.5, IRRIGANT_OUT, 2100)], {0: 100}),
        ([(0.5, IRRIGANT_OUT, 2100), (1.2, IRRIGANT_IN, 2000)], {0: 100}),
        (
            [
                *[(0, IRRIGANT_IN, 3000), (0, IRRIGANT_OUT, 2500)],
                *[(1, IRRIGANT_IN, 1000), (1, IRRIGANT_OUT, 1700)],
            ],
            {0: 100, 1: 100},
        ),
        ([(0, IRRIGANT_IN, 3000), (25, FOLEY, 2400)], dict.fromkeys(range(2, 26), 100)),
        ([(0, FOLEY, 100), (0, FOLEY, 100), (0, VOID, 100)], {0: 200}),
    ],
)
def test_out_minus_in_and_a_repeated_row_once(tmp_path, entries, expected):
    assert urine(tmp_path, entries) == expected


def test_irrigant_charted_after_the_prediction_changes_no_input(tmp_path):
    entries = [(46.5, FOLEY, 0), (47.9, IRRIGANT_OUT, 2100)]
    later = urine(tmp_path, [*entries, (48.1, IRRIGANT_IN, 2000)])
    ledger = table(tmp_path / "study.toml", "sources/main/ledger").filter(concept="urine")
    assert ledger["rows"].sum() == 3 and later[47] == 2100 and later == urine(tmp_path, entries)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 90), st.integers(-3000, 3000)), min_size=1, max_size=12))
def test_netting_is_never_negative_adds_up_and_ignores_what_comes_later(steps):
    def current(count):
        time, entries = at(0), []
        for minutes, volume in steps[:count]:
            time += timedelta(minutes=minutes)
            entries.append({"time": time, "known_at": time, "value": volume, "problem": None})
        return time, net_of_inflow(iter(entries))

    def seen(entries, now):
        known = [e for e in entries if not e["problem"] and e["known_at"] <= now]
        return [(e["time"], e["value"]) for e in known if e.get("replaced_at", at(99)) > now]

    _, whole = current(len(steps))
    for count in range(1, len(steps) + 1):
        now, so_far = current(count)
        assert seen(whole, now) == seen(so_far, now)
        assert all(volume >= 0 for _, volume in seen(whole, now))
        if not so_far[-1]["problem"]:
            assert sum(x for _, x in seen(whole, now)) == sum(x for _, x in steps[:count])
