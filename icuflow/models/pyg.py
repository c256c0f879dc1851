"""Packed graphs as a PyTorch Geometric dataset."""

import torch
from torch import Tensor
from torch_geometric.data import Dataset, HeteroData

from icuflow.models.inputs import Examples

NODE_TYPES = ("vital", "lab_event", "medication")


class StayGraphs(Dataset):
    """A node's `variable` indexes `variables`. `y` and `length_of_stay_days` are targets."""

    def __init__(self, examples: Examples, stay_id: Tensor | None, variables: list[str]) -> None:
        super().__init__()
        self.examples, self.stay_id, self.variables = examples, stay_id, variables

    def len(self) -> int:
        return len(self.examples)

    def get(self, index: int) -> HeteroData:
        stay = self.examples.take(torch.tensor([index]))
        graph = HeteroData()
        graph.y, graph.length_of_stay_days = stay.label, stay.length_of_stay_days
        if self.stay_id is not None:
            graph.stay_id = self.stay_id[index : index + 1]
        graph["visit"].x = stay.inputs.static
        for number, kind in enumerate(NODE_TYPES[: 2 + stay.inputs.has_medications]):
            star = stay.inputs.with_nodes(stay.inputs.node_type == number)
            graph[kind].x, graph[kind].variable = star.node_features, star.node_variable
            to_visit = torch.stack([star.node_of_edge, torch.zeros_like(star.node_of_edge)])
            for relation, edges in (
                ((kind, "measured_at", "visit"), to_visit),
                (("visit", "rev_measured_at", kind), to_visit.flip(0)),
            ):
                graph[relation].edge_index, graph[relation].edge_attr = edges, star.edge_features
        return graph
