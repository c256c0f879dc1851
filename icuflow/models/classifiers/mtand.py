"""mTAND-Enc (Shukla and Marlin, 2021): attention from fixed reference times to the true times of
each variable's observations, then a GRU over the references. Nothing is binned or imputed.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from icuflow.models.classifying import CT_HEG_PROTOCOL, Classifier, ClassifierSettings
from icuflow.models.contract import require_multiple, require_within
from icuflow.models.imbalance import GraphImbalance
from icuflow.models.inputs import Graphs
from icuflow.models.layers import shifted_exp, sum_by


@dataclass(frozen=True)
class MtandSettings(ClassifierSettings):
    epochs: int = 40
    learning_rate: float = 5e-3
    averaged_epochs: float = 4.0
    input_dropout: float = 0.5
    imbalance: GraphImbalance = "none"
    references: int = 12
    embedding_size: int = 16
    """Of a time."""
    heads: int = 2
    hidden_size: int = 48

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 1, 4096, "references", "embedding_size", "heads", "hidden_size")
        require_multiple(self, "embedding_size", "heads")


class Mtand(Classifier):
    representation = "graphs"
    title = "mTAND"
    Settings = MtandSettings
    # Table 2 of the CT-HEG paper, as far as it applies: it describes a Transformer encoder.
    presets = {
        "paper": CT_HEG_PROTOCOL
        | {"references": 48, "embedding_size": 64, "heads": 4, "hidden_size": 64}
        | {"dropout": 0.1, "batch_size": 32}
    }

    def __init__(self, settings: MtandSettings, example: Graphs) -> None:
        super().__init__(settings)
        size, hidden, self.heads = settings.embedding_size, settings.hidden_size, settings.heads
        self.references = nn.Buffer(torch.linspace(0, 1, settings.references), persistent=False)
        self.time = nn.Linear(1, size)
        nn.init.normal_(self.time.weight[1:], std=4)  # times run from 0 to 1
        self.query, self.key = nn.Linear(size, size), nn.Linear(size, size, bias=False)
        with torch.no_grad():  # so that each reference starts out attending to times near it
            self.key.weight.copy_(self.query.weight.mul_(2))
        self.mixing = nn.Linear((self.heads + 1) * len(example.is_lab), hidden)
        self.gru = nn.GRU(hidden, hidden, batch_first=True)
        self.output = nn.Sequential(
            nn.Linear(hidden + example.static.shape[1], hidden),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(hidden, 1),
        )

    def embed(self, times: Tensor) -> Tensor:
        """Equation 1: one linear term, and periodic ones."""
        angles = self.time(times[:, None])
        return torch.cat([angles[:, :1], angles[:, 1:].sin()], dim=1)

    def interpolate(self, graphs: Graphs) -> Tensor:
        """Equations 3 and 4, as [node, head, reference]. A node is one variable of one stay."""
        (times, values), nodes = graphs.edge_features.T, len(graphs.node_variable)
        node = graphs.node_of_edge
        queries = self.query(self.embed(self.references)).chunk(self.heads, dim=1)
        against = torch.block_diag(*queries) @ self.key.weight / queries[0].shape[1] ** 0.5
        if times.is_cpu:  # many share a time, but a GPU would have to stop to count them
            distinct, time_of_edge = times.unique(return_inverse=True)
            scores = (self.embed(distinct) @ against.T).index_select(0, time_of_edge)
        else:
            scores = self.embed(times) @ against.T
        weights = shifted_exp(scores, node, nodes)
        means = sum_by(weights * values[:, None], node, nodes) / sum_by(weights, node, nodes)
        return means.unflatten(1, (self.heads, -1))

    def forward(self, graphs: Graphs) -> Tensor:
        # Attention over a variable's mask gives 1 if it was ever observed: the last channel.
        means = nn.functional.pad(self.interpolate(graphs), (0, 0, 0, 1), value=1)
        grid = means.new_zeros(len(graphs), len(graphs.is_lab), *means.shape[1:])
        grid[graphs.stay_of_node, graphs.node_variable] = means
        _, [final] = self.gru(self.mixing(self.hide_some(grid.flatten(1, 2).mT)))
        return self.output(torch.cat([final, graphs.static], dim=1))[:, 0]
