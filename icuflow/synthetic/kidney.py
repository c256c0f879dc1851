"""Years of clinic visits for some synthetic people, whose kidneys decline at their own pace."""

import numpy as np
import polars as pl

_VISITS = 60
_FAILURE_CREATININE = 5


def simulate_clinic(stays: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """`stay`, `minute`, `concept`, `value`, `chance`, as for a stay, and `has_failed`."""
    people = stays.filter(pl.col("visit") == 0, ~pl.col("dies"), pl.col("person") % 7 >= 5)
    size = (people.height, _VISITS)
    days = 20 + random.integers(14, 56, size).cumsum(axis=1)
    start = random.lognormal(0.3, 0.3, (people.height, 1))
    yearly_rise = random.exponential(0.13, (people.height, 1))
    # Chance goes on acting after any prediction: the level drifts, and an illness can raise it.
    drift = random.normal(0, 0.02, size) + (random.random(size) < 0.02) * random.exponential(
        0.4, size
    )
    level = start * np.exp(yearly_rise * days / 365 + drift.cumsum(axis=1))
    # Some move away early, and the visits end soon after failure.
    is_seen = (days < random.uniform(900, 4000, (people.height, 1))) & (level < 8)
    visits = pl.DataFrame(
        {
            "stay": people["stay"].to_numpy().repeat(_VISITS),
            "minute": days.ravel() * 1440,
            "creatinine": (level * random.lognormal(0, 0.1, size)).ravel(),
            "bun": (16 * level * random.lognormal(0, 0.15, size)).ravel(),
            "hemoglobin": (13 - 0.5 * level + random.normal(0, 0.6, size)).ravel(),
            "has_failed": (level > _FAILURE_CREATININE).ravel(),
        }
    ).filter(is_seen.ravel())
    values = visits.unpivot(index=["stay", "minute", "has_failed"], variable_name="concept")
    return values.with_columns(pl.col("value").round(1), chance=random.random(values.height))
