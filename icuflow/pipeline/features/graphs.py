"""CT-HEG event graphs, packed end to end.

A stay is a star: one visit node, a node for each variable observed, and an edge for each
observation. Nothing is imputed. The stay's length, which the paper's code puts on the visit node,
is unknown at the prediction time and is kept as a target only.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from icuflow.pipeline.features.scaling import Scaling, read_scaler
from icuflow.pipeline.features.series import Series, series_in_parts
from icuflow.pipeline.features.tensor_files import (
    Tensors,
    save_tensors,
    static_features,
    tensors_of,
)
from icuflow.pipeline.small_cells import shown
from icuflow.pipeline.step_settings import Grid
from icuflow.store.step import Build, Summary

_NODE_TYPES = {"vital": "vital", "lab": "lab_event", "medication": "medication"}


def build_graphs(
    build: Build,
    partition: Path,
    observations: Path,
    scaling: Path,
    kinds: dict[str, str],
    categories: list[str],
    grid: Grid,
) -> Summary:
    stays = pl.read_parquet(partition, glob=False)
    variables, _ = read_scaler(scaling, "events")
    types = [_NODE_TYPES[kinds.get(name, "vital")] for name in variables]

    def parts() -> Iterator[Series]:
        """Each is also written, so that the observations are read once."""
        with ExitStack() as stack:
            writer = None
            for series in series_in_parts(observations, stays, variables):
                nodes = _nodes(series, grid["key"], variables, types)
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(build.out.with_suffix(".parquet"), nodes.schema)
                )
                writer.write_table(nodes)
                yield series

    tensors = graph_tensors(stays, parts(), scaling, kinds, categories, grid["length"])
    save_tensors(build.out, tensors)
    nodes, edges = len(tensors["node_features"]), len(tensors["edge_features"])
    sizes = {"graphs": stays.height, "nodes": nodes, "edges": edges}
    return Summary({name: shown(size) for name, size in sizes.items()})


def graph_tensors(
    stays: pl.DataFrame,
    parts: Iterable[Series],
    scaling: Scaling,
    kinds: dict[str, str],
    categories: list[str],
    length: int,
) -> Tensors:
    variables, scaler = read_scaler(scaling, "events")
    packed = []
    for series in parts:
        scaled = scaler.apply(series.values, series.each(series.variable))
        features = series.statistics(scaled) | {"count": np.log1p(series.counts)}
        packed.append(
            (
                np.bincount(series.stay, minlength=len(series.example_ids)),
                series.variable,
                np.column_stack(list(features.values())).astype(np.float32),
                series.counts,
                np.column_stack([series.elapsed / length, scaled]).astype(np.float32),
            )
        )
    node_counts, variable, nodes, edge_counts, edges = map(
        np.concatenate, zip(*packed, strict=True)
    )
    return tensors_of(
        stays,
        static_features(stays, scaling, categories),
        variables=variables,
        **node_kinds(variables, kinds),
        node_feature_names=list(features),
        node_offsets=np.append(0, node_counts.cumsum()),
        node_variable=variable,
        node_features=nodes,
        edge_offsets=np.append(0, edge_counts.cumsum()),
        edge_features=edges,
    )


def node_kinds(variables: list[str], kinds: dict[str, str]) -> Tensors:
    return {
        f"is_{kind}": np.array([kinds.get(name) == kind for name in variables])
        for kind in ("lab", "medication")
    }


def _nodes(series: Series, key: str, variables: list[str], types: list[str]) -> pa.Table:
    """The same graphs in clinical units: a row per variable node, with its edges as lists."""
    offsets = np.append(series.starts, len(series.values))
    columns = {
        key: series.example_ids[series.stay],
        "concept": pa.array(variables).take(series.variable),
        "node_type": pa.array(types).take(series.variable),
        **series.statistics(series.values),
        "elapsed": pa.LargeListArray.from_arrays(offsets, series.elapsed),
        "values": pa.LargeListArray.from_arrays(offsets, series.values),
    }
    return pa.table(columns)
