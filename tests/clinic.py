"""A generated table of adults whose deaths follow their lactate and, less, their creatinine."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from tests.studies import write_study

ARRIVAL = datetime(2021, 3, 1, 8, 30)
TYPICAL = {"lactate": 2, "creatinine": 1.2, "glucose": 130, "heart_rate": 85, "marker": 40}


def clinic(people=200, seed=0, first_id=1):
    """Events and patients. `marker` is no concept of ours."""
    random, ids = np.random.default_rng(seed), range(first_id, first_id + people)
    levels = random.normal(size=(people, len(TYPICAL)))
    rows = [
        (id, ARRIVAL + timedelta(hours=hour), name, round(typical * np.exp(0.2 * (x + noise)), 2))
        for id, own in zip(ids, levels, strict=True)
        for (name, typical), x in zip(TYPICAL.items(), own, strict=True)
        for hour, noise in zip(range(1, 48, 6), 0.3 * random.normal(size=8), strict=True)
    ]
    patients = {
        "subject_id": ids,
        "age": random.integers(30, 85, people),
        "sex": random.choice(["F", "M"], people),
        "intime": ARRIVAL,
        "outtime": ARRIVAL + timedelta(days=4),
        "died": levels[:, 0] + 0.4 * levels[:, 1] + 0.8 * random.normal(size=people) > 0.3,
    }
    columns = ["subject_id", "time", "concept", "value"]
    return pl.DataFrame(rows, columns, orient="row"), pl.DataFrame(patients)


def save(folder, events, patients):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in {"events": events, "patients": patients}.items():
        rows.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S")
    return folder


def clinic_study(folder, source=None, **task):
    """It trains on `data/`, which is written unless it is there."""
    if not (folder / "data").exists():
        save(folder / "data", *clinic())
    sources = {"main": {"kind": "table", "path": "data", **(source or {})}}
    sources |= {name: {"kind": "table", "path": name} for name in task.get("external", ())}
    task = {"models": ["logistic"], "seeds": [1]} | task
    return write_study(folder, {"table": "data"}, {"sources": sources}, **task)


def times(events, concept, factor):
    value = pl.col("value")
    return events.with_columns(pl.when(concept=concept).then(value * factor).otherwise(value))
