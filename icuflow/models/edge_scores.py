"""GATv2's attention scores, for edges that are grouped by their node.

Autograd would pass over an [edge, channel] matrix nine times, in products too thin to be fast. Here
one such matrix is made, and every gradient follows from weighted sums of its rows.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, leaky_relu_, pad

from icuflow.models.inputs import Graphs

_NEGATIVE_SLOPE = 0.2


class Edges:
    """The edges of one type of node, with the indices that all layers share."""

    def __init__(self, star: Graphs, heads: int) -> None:
        self.star, self.heads = star, heads
        self.stay_of_node, self.node = star.stay_of_node, star.node_of_edge
        self.stay = self.stay_of_node[self.node]
        # An edge is a weighted sum of three rows: its node's, and one each for its time and value.
        self.factors = pad(star.edge_features.detach(), (1, 0), value=1)
        self.rows = pad(self.node[:, None], (0, 2), value=len(star.node_variable))
        self.rows[:, 2] += 1
        self.same_head = torch.eye(heads, device=self.rows.device)[:, :, None]

    def scores(self, pairs: Tensor, edge_weights: Tensor, score: Tensor) -> Tensor:
        """[edge, head]: score · LeakyReLU(its node's row of `pairs` + its weighted features).

        `pairs` is [node, channel], `edge_weights` [2, channel], and `score` [head, its channels].
        """
        return _Scores.apply(pairs, edge_weights, score, self.star.edge_features, self)

    @cached_property
    def bags(self) -> tuple[Tensor, Tensor]:
        """Over rows of [edge x head]: a bag of edges for each factor, head and node."""
        edges, device = len(self.rows), self.rows.device
        rows = (
            torch.arange(edges * self.heads, device=device).view(edges, self.heads).T.repeat(3, 1)
        )
        starts = (
            torch.arange(len(rows), device=device)[:, None] * edges + self.star.edge_offsets[:-1]
        )
        return rows.flatten(), starts.flatten()


class _Scores(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, pairs: Tensor, edge_weights: Tensor, score: Tensor, _: Tensor, edges: Edges
    ) -> Tensor:
        table = torch.cat([pairs, edge_weights])
        hidden = embedding_bag(edges.rows, table, mode="sum", per_sample_weights=edges.factors)
        ctx.save_for_backward(pairs, edge_weights, score)
        ctx.hidden, ctx.edges = leaky_relu_(hidden, _NEGATIVE_SLOPE), edges
        return hidden @ (edges.same_head * score).flatten(1).T

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (pairs, edge_weights, score), (rows, starts) = ctx.saved_tensors, ctx.edges.bags
        slopes = ctx.hidden.gt_(0).clamp_(min=_NEGATIVE_SLOPE).unflatten(1, score.shape)
        del ctx.hidden  # it is spent, so a second backward pass must fail
        weights = (ctx.edges.factors.T[:, None] * gradient.T).flatten()
        sums = embedding_bag(
            rows, slopes.flatten(0, 1), starts, mode="sum", per_sample_weights=weights
        )
        sums = sums.view(3, len(score), len(pairs), score.shape[1])
        by_node, by_feature = sums[0].transpose(0, 1).flatten(1), sums[1:].sum(dim=2).flatten(1)
        for_score = (by_node * pairs).sum(dim=0) + (by_feature * edge_weights).sum(dim=0)
        flat, for_features = score.flatten(), None
        if ctx.needs_input_grad[3]:
            for_features = (slopes * gradient[:, :, None]).flatten(1) @ (edge_weights * flat).T
        return by_node * flat, by_feature * flat, for_score.view_as(score), for_features, None
