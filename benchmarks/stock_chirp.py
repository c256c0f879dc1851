"""CHIRP-Net as a researcher would write it, with PyG's `HeteroConv` of `GATv2Conv`.

It is the baseline for speed, and the reference that our outputs and gradients must match.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATv2Conv, HeteroConv

from icuflow.models.classifiers.chirp import ChirpNet
from icuflow.models.pyg import NODE_TYPES


class StockChirp(nn.Module):
    """Shares the weights of `ours`, so copy that first to train the two apart."""

    def __init__(self, ours: ChirpNet) -> None:
        super().__init__()
        self.encode_visit, self.encode_nodes = ours.encode_visit, ours.encode_nodes
        self.readout, self.settings = ours.readout, ours.settings
        self.convolutions, self.updates = nn.ModuleList(), nn.ModuleList()
        layer: Any
        for layer in ours.layers:
            relations, updates = {}, {"visit": layer.update_visit}
            for number, kind in enumerate(NODE_TYPES[: len(ours.encode_nodes)]):
                to_visit, from_visit = self._convolution(), self._convolution()
                own = layer.to_visit[number]
                to_visit.lin_l, to_visit.lin_r, to_visit.lin_edge = own.source, own.target, own.edge
                del to_visit.att
                to_visit.att = own.score
                relations[kind, "measured_at", "visit"] = to_visit
                relations["visit", "rev_measured_at", kind] = from_visit
                updates[kind] = copy.deepcopy(layer.update_visit)
                if layer.from_visit:
                    from_visit.lin_l = layer.from_visit[number]
                    updates[kind] = layer.update_nodes[number]
            self.convolutions.append(HeteroConv(relations))
            self.updates.append(nn.ModuleDict(updates))

    def _convolution(self) -> GATv2Conv:
        size, heads = self.settings.hidden_size, self.settings.heads
        return GATv2Conv(
            (size, size), size // heads, heads, edge_dim=2, add_self_loops=False, bias=False
        )

    def forward(self, batch: Any) -> Tensor:
        state = {"visit": self.encode_visit(batch["visit"].x)}
        encoder: Any
        for kind, encoder in zip(NODE_TYPES, self.encode_nodes, strict=False):
            identity = encoder.identity(batch[kind].variable)
            hidden = encoder.first(torch.cat([batch[kind].x, identity], dim=1))
            state[kind] = encoder.second(hidden.relu())
        updates: Any
        for convolution, updates in zip(self.convolutions, self.updates, strict=True):
            messages = convolution(state, batch.edge_index_dict, batch.edge_attr_dict)
            state = {kind: update(state[kind], messages[kind]) for kind, update in updates.items()}
        return self.readout(state["visit"])

    def loss(self, batch: Any) -> Tensor:
        logits, lengths = self(batch).unbind(1)
        auxiliary = nn.functional.mse_loss(lengths, batch.length_of_stay_days.log1p())
        mortality = nn.functional.binary_cross_entropy_with_logits(logits, batch.y)
        return mortality + self.settings.auxiliary_weight * auxiliary
