"""From filtered events to a graph for each stay, against a Python loop over pandas frames.

Ours is the time of two steps, `observations` and `graphs`, with their reading and writing.
"""

from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch_geometric.data import HeteroData

from benchmarks.commands import new_study, run_until
from benchmarks.inputs import add_options, repeated
from benchmarks.stock_ingest import TABLES, read_with_pandas
from benchmarks.timing import in_turns
from icuflow.store.manifest import read_manifest

__all__ = ["add_options", "run"]


def run(**inputs: Any) -> float:
    with repeated(**inputs) as folder, new_study(folder) as study:
        run_until("features", study)
        made = study.parent / "work/tasks/mortality/main"
        steps = ("observations.parquet", "graphs.pt")
        ours = sum(read_manifest(made / name).seconds for name in steps)
        cohort, tables = pd.read_parquet(made / "cohort.parquet"), read_with_pandas(folder)
        print(f"{len(cohort):,} stays\nicuflow: {ours:.2f} s")
        [theirs] = in_turns({"the loop": lambda: _loop(cohort, tables, study.parent)}, rounds=1)
    return theirs / ours


def _loop(cohort: pd.DataFrame, tables: dict[str, pd.DataFrame], out: Path) -> None:
    by_person = {TABLES[name]: rows.groupby("subject_id") for name, rows in tables.items()}
    graphs = []
    for stay in cohort.itertuples():
        graph = HeteroData(y=torch.tensor([stay.label]))
        graph["visit"].x = torch.tensor([[stay.age, stay.sex == "female"]])
        for kind, people in by_person.items():
            if stay.subject_id not in people.indices:
                continue
            rows = people.get_group(stay.subject_id)
            rows = rows[rows["charttime"].between(stay.intime, stay.predicted_at)]
            nodes, sources, edges = [], [], []
            for node, (_, series) in enumerate(rows.sort_values("charttime").groupby("itemid")):
                x = series["valuenum"]
                nodes.append([x.iloc[-1], x.mean(), x.std(ddof=0), x.min(), x.max(), len(x)])
                hours = (series["charttime"] - stay.intime).dt.total_seconds() / 3600
                sources += [node] * len(x)
                edges += zip(hours / 48, x, strict=True)
            to_visit, features = torch.tensor([sources, [0] * len(sources)]), torch.tensor(edges)
            graph[kind].x = torch.tensor(nodes)
            graph[kind, "measured_at", "visit"].update(
                {"edge_index": to_visit, "edge_attr": features}
            )
            back = {"edge_index": to_visit.flip(0), "edge_attr": features}
            graph["visit", "rev_measured_at", kind].update(back)
        graphs.append(graph)
    torch.save(graphs, out / "loop.pt")
