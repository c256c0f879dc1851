"""CHIRP-Net, from "CT-HEG: A Bidirectional, Timestamp-Attributed Event Graph for ICU In-Hospital
Mortality Prediction" (arXiv 2608.02663). docs/methods.md lists our departures.

Each layer computes what PyG's `HeteroConv` of four `GATv2Conv` would, using the graph's star shape.
All edges into a variable's node come from the one visit node, so attention there changes nothing.
All edges from it carry the same message, so only their scores are computed edge by edge.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from icuflow.models.contract import require_within
from icuflow.models.inputs import Examples, Graphs, Star
from icuflow.models.network import Network
from icuflow.models.trainer import TrainingSettings


@dataclass(frozen=True)
class ChirpSettings(TrainingSettings):
    hidden_size: int = 64
    heads: int = 4
    layers: int = 2
    auxiliary_weight: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "hidden_size", "heads", "layers")
        require_within(self, 0, 100, "auxiliary_weight")
        if self.hidden_size % self.heads:
            raise ValueError("hidden_size must be a multiple of heads")


def _sum_by(values: Tensor, owner: Tensor, owners: int) -> Tensor:
    return values.new_zeros(owners, values.shape[1]).index_add_(0, owner, values)


class AttentionToVisit(nn.Module):
    """GATv2 from the nodes of one type to their visit."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.source = nn.Linear(size, size)
        self.target = nn.Linear(size, size)
        self.edge = nn.Linear(2, size, bias=False)
        self.score = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, size // heads)))

    def forward(self, nodes: Tensor, visits: Tensor, star: Star) -> Tensor:
        stay, node = star.stay_of_node, star.node_of_edge
        messages = self.source(nodes)
        pairs = (messages + self.target(visits).index_select(0, stay)).index_select(0, node)
        hidden = functional.leaky_relu_(pairs.addmm_(star.edge_features, self.edge.weight.T), 0.2)
        scores = hidden @ torch.block_diag(*self.score).T  # [edge, head]

        stay_of_edge = stay[node]
        highest = scores.new_full((len(visits), len(self.score)), -torch.inf).scatter_reduce_(
            0, stay_of_edge[:, None].expand_as(scores), scores.detach(), "amax"
        )
        weights = _sum_by((scores - highest[stay_of_edge]).exp(), node, len(nodes))
        weights = weights / _sum_by(weights, stay, len(visits)).index_select(0, stay)
        weighted = messages.unflatten(1, self.score.shape) * weights[:, :, None]
        return _sum_by(weighted.flatten(1), stay, len(visits))


class Update(nn.Module):
    """Equation 2 for one type of node, then the residual connection and LayerNorm."""

    def __init__(self, settings: ChirpSettings) -> None:
        super().__init__()
        self.own = nn.Linear(settings.hidden_size, settings.hidden_size)
        self.dropout = nn.Dropout(settings.dropout)
        self.norm = nn.LayerNorm(settings.hidden_size)

    def forward(self, state: Tensor, messages: Tensor) -> Tensor:
        return self.norm(state + self.dropout(torch.relu(self.own(state) + messages)))


class Layer(nn.Module):
    def __init__(self, settings: ChirpSettings, is_last: bool) -> None:
        super().__init__()
        size = settings.hidden_size
        self.to_visit = nn.ModuleList(AttentionToVisit(size, settings.heads) for _ in range(2))
        self.update_visit = Update(settings)
        # Nothing reads the variables' nodes after the last layer.
        updated_types = range(0 if is_last else 2)
        self.from_visit = nn.ModuleList(nn.Linear(size, size) for _ in updated_types)
        self.update_nodes = nn.ModuleList(Update(settings) for _ in updated_types)

    def forward(
        self, visits: Tensor, nodes: list[Tensor], stars: list[Star]
    ) -> tuple[Tensor, list[Tensor]]:
        vitals, labs = (self.to_visit[i](nodes[i], visits, stars[i]) for i in range(2))
        updated = [
            update(nodes[i], self.from_visit[i](visits).index_select(0, stars[i].stay_of_node))
            for i, update in enumerate(self.update_nodes)
        ]
        return self.update_visit(visits, vitals + labs), updated


class NodeEncoder(nn.Module):
    """Section 4.2: a variable's statistics, joined with a learned embedding of which one it is."""

    def __init__(self, variables: int, features: int, size: int) -> None:
        super().__init__()
        self.identity = nn.Embedding(variables, size)
        self.layers = nn.Sequential(
            nn.Linear(features + size, size), nn.ReLU(), nn.Linear(size, size)
        )

    def forward(self, star: Star) -> Tensor:
        return self.layers(torch.cat([star.features, self.identity(star.variable)], dim=1))


class ChirpNet(Network):
    representation = "graphs"
    Settings = ChirpSettings
    presets = {
        # Table 2, and the authors' released training script.
        "paper": {
            "hidden_size": 192,
            "heads": 4,
            "layers": 4,
            "dropout": 0.25,
            "batch_size": 32,
            "learning_rate": 3e-4,
            "weight_decay": 3e-4,
            "schedule": "cosine",
            "warmup_steps": 500,
            "balanced_sampling": True,
            "averaged_epochs": 0.0,
            "epochs": 80,
            "patience": 8,
        }
    }

    def __init__(self, settings: ChirpSettings, example: Graphs) -> None:
        super().__init__(settings)
        size, variables = settings.hidden_size, len(example.is_lab)
        self.auxiliary_weight = settings.auxiliary_weight
        self.encode_visit = nn.Linear(example.static.shape[1], size)
        self.encode_nodes = nn.ModuleList(
            NodeEncoder(variables, example.node_features.shape[1], size) for _ in range(2)
        )
        self.layers = nn.ModuleList(
            Layer(settings, is_last=depth == settings.layers - 1)
            for depth in range(settings.layers)
        )
        self.readout = nn.Sequential(
            nn.Linear(size, size), nn.ReLU(), nn.Dropout(settings.dropout), nn.Linear(size, 2)
        )

    def outputs(self, graphs: Graphs) -> Tensor:
        """[stay, 2]: the logit of death, and the logarithm of 1 + the days of stay."""
        stars = Star.both(graphs)
        visits = self.encode_visit(graphs.static)
        nodes = [encode(star) for encode, star in zip(self.encode_nodes, stars, strict=True)]
        for layer in self.layers:
            visits, nodes = layer(visits, nodes, stars)
        return self.readout(visits)

    def forward(self, graphs: Graphs) -> Tensor:
        return self.outputs(graphs)[:, 0]

    def loss(self, batch: Examples) -> Tensor:
        logits, lengths = self.outputs(batch.inputs).unbind(1)
        target = batch.length_of_stay_days.log1p()
        errors = (lengths - target.nan_to_num()) * target.isfinite()
        mortality = functional.binary_cross_entropy_with_logits(logits, batch.label)
        return mortality + self.auxiliary_weight * errors.square().mean()
