"""CHIRP-Net, from "CT-HEG: A Bidirectional, Timestamp-Attributed Event Graph for ICU In-Hospital
Mortality Prediction" (arXiv 2608.02663). docs/methods.md lists our departures.

Each layer computes what PyG's `HeteroConv` of two `GATv2Conv` for each type of node would,
using the graph's star shape. All edges into a variable's node come from the one visit node,
so attention there changes nothing. All edges from it carry the same message, so only their scores
are computed edge by edge.
"""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from icuflow.models.classifying import Classifier, ClassifierSettings
from icuflow.models.contract import require_multiple, require_within
from icuflow.models.edge_scores import Edges
from icuflow.models.imbalance import GraphImbalance
from icuflow.models.inputs import Examples, Graphs
from icuflow.models.layers import Dropout, shifted_exp, sum_by

EXPERIMENTS = {
    "ablation": {
        # The paper's "reverse" edges are the ones that lead to the visit (its section 5.6).
        "chirp_no_reverse": {"edges": "from_visit"},
        "chirp_no_time": {"edge_time": False},
        "chirp_one_relation": {"typed_relations": False},
        "chirp_no_auxiliary": {"auxiliary_weight": 0.0},
        "chirp_balanced": {"imbalance": "balanced"},
        "chirp_no_balancing": {"imbalance": "none"},
    }
}
"""The paper's, each with the settings of its variants."""
USUAL = {"imbalance": {"": "none", "paper": "balanced"}}
"""By preset. A variant that only repeats what the model has already is left out."""


@dataclass(frozen=True)
class ChirpSettings(ClassifierSettings):
    learning_rate: float = 2e-3
    dropout: float = 0.1
    imbalance: GraphImbalance = "none"
    input_dropout: float = 0.25
    hidden_size: int = 64
    heads: int = 4
    layers: int = 2
    auxiliary_weight: float = 0.05
    edges: Literal["both", "from_visit", "to_visit"] = "both"
    edge_time: bool = True
    typed_relations: bool = True
    """If not, one relation serves every type of node, in both directions."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "hidden_size", "heads", "layers")
        require_within(self, 0, 100, "auxiliary_weight")
        require_multiple(self, "hidden_size", "heads")


class AttentionToVisit(nn.Module):
    """GATv2 from the nodes of one type to their visit."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.source = nn.Linear(size, size)
        self.target = nn.Linear(size, size)
        self.edge = nn.Linear(2, size, bias=False)
        self.score = nn.Parameter(nn.init.xavier_uniform_(torch.empty(heads, size // heads)))

    def forward(self, nodes: Tensor, visits: Tensor, edges: Edges) -> Tensor:
        stay, node = edges.stay_of_node, edges.node
        messages = self.source(nodes)
        pairs = messages + self.target(visits).index_select(0, stay)
        scores = edges.scores(pairs, self.edge.weight.T, self.score)
        weights = sum_by(shifted_exp(scores, edges.stay, len(visits)), node, len(nodes))
        weights = weights / sum_by(weights, stay, len(visits)).index_select(0, stay)
        weighted = messages.unflatten(1, self.score.shape) * weights[:, :, None]
        return sum_by(weighted.flatten(1), stay, len(visits))


class Update(nn.Module):
    """Equation 2 for one type of node, then the residual connection and LayerNorm."""

    def __init__(self, settings: ChirpSettings) -> None:
        super().__init__()
        self.own = nn.Linear(settings.hidden_size, settings.hidden_size)
        self.dropout = Dropout(settings.dropout)
        self.norm = nn.LayerNorm(settings.hidden_size)

    def forward(self, state: Tensor, messages: Tensor) -> Tensor:
        return self.norm(state + self.dropout(self.own(state).add_(messages).relu_()))


class Layer(nn.Module):
    def __init__(self, settings: ChirpSettings, types: int, is_last: bool) -> None:
        super().__init__()
        size = settings.hidden_size
        attentions = [AttentionToVisit(size, settings.heads) for _ in range(types)]
        self.to_visit = nn.ModuleList(attentions)
        self.update_visit = Update(settings)
        self.hears_visit = settings.edges != "to_visit"
        # Nothing reads the variables' nodes after the last layer.
        updated_types = range(0 if is_last else types)
        self.from_visit = nn.ModuleList(
            nn.Linear(size, size) if types > 1 else attentions[0].source for _ in updated_types
        )
        self.update_nodes = nn.ModuleList(
            Update(settings) if types > 1 else self.update_visit for _ in updated_types
        )

    def forward(
        self, visits: Tensor, nodes: list[Tensor], all_edges: list[Edges]
    ) -> tuple[Tensor, list[Tensor]]:
        gathered, updated = torch.zeros_like(visits), []
        for kind, (states, edges) in enumerate(zip(nodes, all_edges, strict=True)):
            gathered = gathered + self.to_visit[kind](states, visits, edges)
            if self.update_nodes:
                heard = self.from_visit[kind](visits) * self.hears_visit
                updated.append(
                    self.update_nodes[kind](states, heard.index_select(0, edges.stay_of_node))
                )
        return self.update_visit(visits, gathered), updated


class NodeEncoder(nn.Module):
    """Section 4.2: a variable's statistics, joined with a learned embedding of which one it is."""

    def __init__(self, variables: int, features: int, size: int) -> None:
        super().__init__()
        self.identity = nn.Embedding(variables, size)
        self.first, self.second = nn.Linear(features + size, size), nn.Linear(size, size)

    def forward(self, star: Graphs) -> Tensor:
        first, second = self.first, self.second
        variable, features = star.node_variable, star.node_features
        for_features, for_identity = first.weight.T.split([features.shape[1], len(first.bias)])
        # The identity's share is the same for all the nodes of a variable.
        shares = torch.addmm(first.bias, self.identity.weight, for_identity)
        return second(shares.index_select(0, variable).addmm_(features, for_features).relu_())


class ChirpNet(Classifier):
    representation = "graphs"
    title = "CHIRP-Net"
    is_explained = True
    Settings = ChirpSettings
    settings: ChirpSettings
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
            "imbalance": "balanced",
            "input_dropout": 0.0,
            "averaged_epochs": 0.0,
            "epochs": 80,
            "patience": 8,
        }
    }

    def __init__(self, settings: ChirpSettings, example: Graphs) -> None:
        super().__init__(settings)
        size, variables = settings.hidden_size, len(example.is_lab)
        types = 2 + example.has_medications if settings.typed_relations else 1
        self.encode_visit = nn.Linear(example.static.shape[1], size)
        self.encode_nodes = nn.ModuleList(
            NodeEncoder(variables, example.node_features.shape[1], size) for _ in range(types)
        )
        self.layers = nn.ModuleList(
            Layer(settings, types, is_last=depth == settings.layers - 1)
            for depth in range(settings.layers)
        )
        self.readout = nn.Sequential(
            nn.Linear(size, size), nn.ReLU(), nn.Dropout(settings.dropout), nn.Linear(size, 2)
        )

    def stars(self, graphs: Graphs) -> list[Graphs]:
        """The graphs once for each type of node, with only the nodes of that type."""
        settings = self.settings
        if settings.edges == "from_visit":  # then no observation can reach the readout
            return []
        if not settings.edge_time:
            values_only = graphs.edge_features.new_tensor([0, 1])
            graphs = replace(graphs, edge_features=graphs.edge_features * values_only)
        kinds, types = graphs.node_type * settings.typed_relations, range(len(self.encode_nodes))
        if self.training and settings.input_dropout:
            is_hidden = torch.rand(len(kinds), device=kinds.device) < settings.input_dropout
            kinds = kinds.masked_fill(is_hidden, -1)
        return [graphs.with_nodes(kinds == kind) for kind in types]

    def outputs(self, graphs: Graphs) -> Tensor:
        """[stay, 2]: the logit of death, and the logarithm of 1 + the days of stay."""
        stars = self.stars(graphs)
        visits = self.encode_visit(graphs.static)
        nodes = [self.encode_nodes[kind](star) for kind, star in enumerate(stars)]
        edges = [Edges(star, self.settings.heads) for star in stars]
        for layer in self.layers:
            visits, nodes = layer(visits, nodes, edges)
        return self.readout(visits)

    def forward(self, graphs: Graphs) -> Tensor:
        return self.outputs(graphs)[:, 0]

    def loss(self, batch: Examples) -> Tensor:
        logits, lengths = self.outputs(batch.inputs).unbind(1)
        target = batch.length_of_stay_days.log1p()
        errors = (lengths - target.nan_to_num()) * target.isfinite()
        auxiliary = self.settings.auxiliary_weight * errors.square().mean()
        return self.cross_entropy(logits, batch.label) + auxiliary
