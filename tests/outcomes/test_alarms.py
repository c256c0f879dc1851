import polars as pl
import pytest

from icuflow.outcomes.binary.alarms import alarm_metrics


def stay(number, alarms, event=None, treated=99):
    """An hour for each character from hour 1, with a horizon of 4 hours."""
    hour = pl.int_range(1, len(alarms) + 1, eager=True)
    to_event = pl.lit(event, pl.Float64) - hour
    return pl.select(
        hour=hour,
        subject_id=number,
        stay_id=number,
        weight=1.0,
        hours_to_event=to_event,
        label=(to_event <= 4).fill_null(False).cast(int),
        is_above_threshold=pl.Series([mark == "!" for mark in alarms]),
        is_untreated=hour < treated,
    )


def test_alarms_are_silenced_counted_and_timed():
    rows = [
        stay(1, "!!!!!!!!", event=9, treated=5),  # it sounds at 1, 4 and 7: two hours before
        stay(2, "...!!...", event=9),  # at 4, too soon, and 5 is silenced
        stay(3, "....!...", event=8.5),
        stay(4, "." * 23 + "!"),
    ]
    found = alarm_metrics(pl.concat(rows), every_hours=1, silence_hours=3)
    assert dict(found["metric", "value"].rows()) == pytest.approx(
        {
            "events_caught": 2 / 3,
            "warning_hours": (2 + 3.5) / 2,
            "false_alarms_per_day": 4 / 2,
            "before_treatment": 5 / 6,
        }
    )
