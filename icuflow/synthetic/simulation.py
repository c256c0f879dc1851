"""Stays and measurements, before they take the shape of either database."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl

from icuflow.pipeline.concepts.dictionary import Concept, with_built_in

# By hours between measurements: concept -> typical value, spread, and spreads per unit of severity.
_PROFILES: dict[int, dict[str, tuple[float, float, float]]] = {
    1: {
        "heart_rate": (86, 14, 0.7),
        "respiratory_rate": (19, 4, 0.6),
        "spo2": (96, 1.5, -0.4),
    },
    2: {
        "systolic_cuff": (118, 17, -0.5),
        "diastolic_cuff": (64, 11, -0.3),
        "mean_cuff": (78, 12, -0.5),
        "urine": (150, 50, -0.6),
    },
    4: {
        "systolic_arterial": (116, 17, -0.5),
        "diastolic_arterial": (58, 10, -0.3),
        "mean_arterial": (77, 12, -0.5),
        "temperature": (37, 0.6, 0.2),
        "fio2": (48, 10, 0.4),
        "gcs_eye": (3.4, 0.7, -0.7),
        "gcs_verbal": (3.6, 1.3, -0.7),
        "gcs_motor": (5.4, 0.8, -0.7),
    },
    16: {
        "creatinine": (1.4, 0.4, 0.7),
        "bun": (28, 9, 0.8),
        "sodium": (139, 4, 0),
        "potassium": (4.2, 0.5, 0.2),
        "chloride": (104, 5, 0),
        "bicarbonate": (24, 3.5, -0.5),
        "anion_gap": (14, 3, 0.5),
        "glucose": (138, 35, 0.2),
        "calcium": (8.4, 0.6, -0.1),
        "magnesium": (2.1, 0.3, 0),
        "phosphate": (3.6, 0.9, 0.3),
        "hemoglobin": (10.4, 1.7, -0.2),
        "hematocrit": (31, 5, -0.2),
        "wbc": (12, 3.5, 0.4),
        "platelets": (205, 60, -0.3),
        "rbc": (3.5, 0.6, -0.2),
        "mcv": (91, 6, 0),
        "mchc": (33, 1.4, 0),
        "rdw": (15, 1.8, 0.3),
    },
    30: {
        "lactate": (2.4, 0.7, 0.9),
        "ph": (7.38, 0.06, -0.5),
        "po2": (125, 32, -0.2),
        "pco2": (42, 7, 0),
        "sao2": (95, 1.8, -0.2),
        "base_excess": (-1, 4, -0.5),
        "ionized_calcium": (1.13, 0.08, 0),
        "inr": (1.4, 0.25, 0.4),
        "pt": (15, 2.5, 0.4),
        "ptt": (36, 8, 0.2),
        "weight": (82, 17, 0),
    },
    90: {
        "albumin": (3.1, 0.5, -0.5),
        "bilirubin": (1.5, 0.4, 0.4),
        "alt": (70, 20, 0.2),
        "ast": (90, 25, 0.3),
        "alkaline_phosphatase": (105, 28, 0),
        "ldh": (330, 85, 0.3),
        "creatine_kinase": (400, 110, 0),
        "troponin_t": (0.4, 0.1, 0.2),
        "troponin_i": (1.5, 0.4, 0.2),
        "cholesterol": (155, 36, 0),
        "height": (169, 10, 0),
    },
    60: {
        "peep": (6, 1.5, 0.3),
        "fibrinogen": (330, 90, 0),
        "mch": (30, 2, 0),
        "neutrophils": (74, 9, 0.3),
        "bands": (4, 1.5, 0.3),
        "lymphocytes": (14, 4, -0.3),
        "methemoglobin": (0.6, 0.15, 0),
        "bilirubin_direct": (0.6, 0.15, 0.3),
        "ck_mb": (8, 2, 0.1),
        "crp": (90, 25, 0.3),
        "rass": (-1, 1.2, -0.5),
    },
}
_RECORDED_HOURS = 60


def dictionary() -> dict[str, Concept]:
    return {name: Concept.model_validate(entry) for name, entry in with_built_in({}).items()}


def simulate_stays(people: int, random: np.random.Generator) -> pl.DataFrame:
    """One row per stay, with `minutes` in the unit. Some survivors come back: `visit` 1."""

    def stays_of(person: np.ndarray, visit: int) -> pl.DataFrame:
        severity = random.normal(size=len(person))
        log_odds = -2.4 + 1.6 * severity + 0.02 * (age[person] - 65)
        return pl.DataFrame(
            {
                "person": person,
                "visit": visit,
                "age": age[person],
                "is_female": is_female[person],
                "severity": severity,
                "dies": random.random(len(person)) < 1 / (1 + np.exp(-log_odds)),
                "minutes": (random.lognormal(1.1, 0.6, len(person)) * 1440).astype(int),
                "unit": random.integers(4, size=len(person)),
                "chance": random.random(len(person)),
            }
        )

    age = random.normal(64, 17, people).clip(16, 98).astype(int)
    is_female = random.random(people) < 0.44
    first = stays_of(np.arange(people), 0)
    returning = first.filter(~pl.col("dies"), pl.col("person") % 7 == 0)["person"].to_numpy()
    # The later stays come first, and so get the smaller ids.
    stays = pl.concat([stays_of(returning, 1), first])
    return stays.with_columns(stay=pl.int_range(pl.len()))


def simulate_values(
    stays: pl.DataFrame, random: np.random.Generator, monitored: tuple[str, ...] = ()
) -> pl.DataFrame:
    """`stay`, `minute`, `concept`, `value`, `chance`. Monitored concepts come every 5 minutes."""
    concepts, parts = dictionary(), []
    last_minute = np.minimum(stays["minutes"].to_numpy(), _RECORDED_HOURS * 60)
    for hours, profiles in _PROFILES.items():
        phase = random.random(stays.height)
        for name, (typical, spread, effect) in profiles.items():
            step = 5 if name in monitored else hours * 60
            first = (phase * step).astype(int) - (120 if concepts[name].kind == "lab" else 0)
            grid = first[:, None] + np.arange(0, _RECORDED_HOURS * 60, step)
            stay, turn = np.nonzero(grid <= last_minute[:, None])
            own_level = effect * stays["severity"].to_numpy() + random.normal(0, 0.8, stays.height)
            value = typical + spread * (own_level[stay] + random.normal(0, 0.5, len(stay)))
            valid, is_score = concepts[name].valid, concepts[name].unit == "points"
            value = value.clip(valid.min if valid.min is not None else typical / 9, valid.max)
            columns = {
                "stay": stay,
                "minute": grid[stay, turn],
                "concept": name,
                "value": value.round(0 if (typical > 15 and spread > 1) or is_score else 2),
                "chance": random.random(len(stay)),
            }
            parts.append(pl.DataFrame(columns))
    return pl.concat(parts)


def first_items(source_kind: str) -> pl.DataFrame:
    """Where the source usually keeps each concept."""
    rows = [
        (name, items[0].table, items[0].item, items[0].label, items[0].scale)
        for name, concept in dictionary().items()
        if (items := concept.items(source_kind))
    ]
    schema = dict.fromkeys(["concept", "table", "item", "label"], pl.String) | {"scale": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def write_csv(path: Path, rows: pl.DataFrame, header: str) -> None:
    """Under the real file's whole header, empty where we invent nothing, and in no order."""
    columns = [name if name in rows else pl.lit(None).alias(name) for name in header.split()]
    text = rows.select(columns).sample(fraction=1, shuffle=True, seed=0)
    content = text.write_csv(datetime_format="%Y-%m-%d %H:%M:%S").encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(content, compresslevel=1, mtime=0))
