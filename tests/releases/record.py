"""Packs what the installed icuflow stores from generated data, for later releases to open.

Run it with a release's own Python: `python record.py CHECKOUT VERSION`. It runs VERSION/study.toml,
and writes VERSION/stored.tar.xz.
"""

import re
import shutil
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import polars as pl

import icuflow
from icuflow.synthetic import write_eicu, write_mimic

# The generator's other rows would make the archive ten times as large.
ITEMS = [220045, 220739, 223900, 223901, 226512, 50912, 51006, 50821, 52033]


def write_data(folder):
    write_mimic(folder / "mimic", people=120)
    write_eicu(folder / "eicu", people=12)
    for path in list(folder.rglob("*.csv.gz")):
        rows = pl.read_csv(path, infer_schema=False)
        if path.name.startswith(("chartevents", "labevents")):
            rows = rows.filter(pl.col("itemid").cast(int).is_in(ITEMS))
        rows.sort(rows.columns).write_csv(path.with_suffix(""))
        path.unlink()

    random, people = np.random.default_rng(0), np.arange(60)
    died = people % 4 == 0
    (folder / "clinic").mkdir()
    pl.DataFrame(
        {
            "mrn": [f"p{person}" for person in people],
            "age": 40 + people % 45,
            "sex": np.where(people % 3, "f", "m"),
            "bmi": random.normal(26, 3, 60).round(1),
            "outtime": 30,
            "dead": died.astype(int),
        }
    ).write_csv(folder / "clinic/people.csv")
    rows = [
        (f"p{person}", hour, name, round(usual * random.lognormal(0.2 * died[person], 0.3), 2))
        for person in people
        for hour in (-2, 1, 6, 11)
        for name, usual in (("SCr", 1.0), ("Grip strength", 30), ("urine", 150))
    ]
    labs = pl.DataFrame(rows, ["mrn", "hour", "concept", "value"], orient="row")
    labs.write_csv(folder / "clinic/labs.csv")


def write_scores(folder):
    """Of each bundle, on the raw files that it was trained from."""
    study = tomllib.loads((folder / "study.toml").read_text())
    for name, task in study["tasks"].items():
        source = study["sources"][task["source"]]
        scores = [
            icuflow.load_model(bundle)
            .predict(source["kind"], folder / source["path"])
            .predictions.with_columns(model=pl.lit(bundle.name))
            for bundle in sorted((folder / "work/tasks" / name / "models").iterdir())
        ]
        (folder / "scores").mkdir(exist_ok=True)
        pl.concat(scores).write_parquet(folder / f"scores/{name}.parquet")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def record(checkout, release):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for page in [checkout / "README.md", *checkout.glob("docs/*.md")]:
            (folder / "manual").mkdir(exist_ok=True)
            shutil.copy(page, folder / "manual")
        shutil.copytree(checkout / "examples", folder / "examples")
        [own_model] = re.findall(
            r"(?ms)^```python\n(.*?)^```", (folder / "manual/extending.md").read_text()
        )
        (folder / "my_models.py").write_text(own_model)
        write_data(folder / "data")
        study = shutil.copy(release / "study.toml", folder)
        icuflow.run(study)
        icuflow.export(study, folder / "meds", task="mortality")
        write_scores(folder)
        with tarfile.open(release / "stored.tar.xz", "w:xz", preset=9) as archive:
            for path in sorted(set(folder.iterdir()) - {folder / "__pycache__", Path(study)}):
                archive.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    record(Path(sys.argv[1]), Path(__file__).parent / sys.argv[2])
