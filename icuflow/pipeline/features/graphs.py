"""CT-HEG event graphs, packed end to end.

A stay is a star: one visit node, a node for each variable observed, and an edge for each
observation. Nothing is imputed. The stay's length, which the paper's code puts on the visit node,
is unknown at the prediction time and is kept as a target only.
"""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from icuflow.pipeline.features.observations import Series
from icuflow.pipeline.features.scaling import Scaling, read_scaler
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
    series = Series.read(observations, stays, variables)
    keys = stays["example_id"].alias(grid["key"])
    _write_nodes(build.out.with_suffix(".parquet"), series, keys, variables, kinds)
    save_tensors(
        build.out, graph_tensors(stays, series, scaling, kinds, categories, grid["length"])
    )
    sizes = {"graphs": stays.height, "nodes": len(series.starts), "edges": len(series.values)}
    return Summary({name: shown(size) for name, size in sizes.items()})


def graph_tensors(
    stays: pl.DataFrame,
    series: Series,
    scaling: Scaling,
    kinds: dict[str, str],
    categories: list[str],
    length: int,
) -> Tensors:
    variables, scaler = read_scaler(scaling, "events")
    scaled = scaler.apply(series.values, series.each(series.variable))
    features = series.statistics(scaled) | {"count": np.log1p(series.counts)}
    edges = np.empty((len(scaled), 2), np.float32)
    edges[:, 0], edges[:, 1] = series.elapsed / length, scaled
    return tensors_of(
        stays,
        static_features(stays, scaling, categories),
        variables=variables,
        is_lab=np.array([kinds.get(name) == "lab" for name in variables]),
        is_medication=np.array([kinds.get(name) == "medication" for name in variables]),
        node_feature_names=list(features),
        node_offsets=np.searchsorted(series.stay, np.arange(stays.height + 1)),
        node_variable=series.variable,
        node_features=np.column_stack(list(features.values())).astype(np.float32),
        edge_offsets=np.append(series.starts, len(scaled)),
        edge_features=edges,
    )


def _write_nodes(
    path: Path, series: Series, keys: pl.Series, variables: list[str], kinds: dict[str, str]
) -> None:
    """The same graphs in clinical units: a row per variable node, with its edges as lists."""
    offsets = np.append(series.starts, len(series.values))
    types = [_NODE_TYPES[kinds.get(name, "vital")] for name in variables]
    columns = {
        keys.name: keys.to_numpy()[series.stay],
        "concept": pa.array(variables).take(series.variable),
        "node_type": pa.array(types).take(series.variable),
        **series.statistics(series.values),
        "elapsed": pa.LargeListArray.from_arrays(offsets, series.elapsed),
        "values": pa.LargeListArray.from_arrays(offsets, series.values),
    }
    pq.write_table(pa.table(columns), path)
