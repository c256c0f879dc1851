import itertools

import polars as pl
import pytest
import torch

from icuflow.models.contract import Fit
from icuflow.models.explanations import influence, observations
from icuflow.models.inputs import Graphs
from icuflow.models.tensor_file import TensorFile
from tests.planted import fitted, new_model, planted
from tests.studies import build, edit_raw, small_study


def test_equations_13_and_14_term_by_term():
    inputs = planted("hourly", stays=2).inputs
    model = new_model("coi", {"embedding_size": 4, "layers": 2}, inputs).eval()
    x, found = inputs.flat(), influence.Influence.of([model], inputs)
    z, alpha, beta = (part[1] for part in model.gated(x))

    def contribution(t, variable):
        channels = [variable, variable + 4, variable + 8]
        terms = itertools.product(range(4), channels)
        return abs(
            alpha[t, 0]
            * sum(beta[t, k] * model.embedding.weight[k, i] * x[1, t, i] for k, i in terms)
        )

    attention = torch.zeros(6, 6)
    for layer in model.layers:
        queries, keys = (
            linear(z).chunk(2, dim=1) for linear in (layer.attention.query, layer.attention.key)
        )
        for head, later in itertools.product(range(2), range(6)):
            attention[:, later] += (keys[head] @ queries[head][later] / 2**0.5).softmax(0) / 4
        z = layer(z[None])[0]
    torch.testing.assert_close(found.cross_attention[1], attention)
    for t, variable in [(1, 0), (4, 3)]:
        expected = contribution(t, variable).item()
        assert 0 < found.contributions[1, t, variable] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", ["coi", "retain"])
def test_the_planted_variable_ranks_first_and_its_deletion_matters_most(name):
    fits, (examples, *_), _ = zip(*(fitted(name, Fit(seed)) for seed in range(5)), strict=True)
    found = influence.Influence.of(fits, examples.inputs)
    assert found.contributions.sum(dim=(0, 1)).argmax() == 0
    rows = {row["deleted"]: row for row in influence.deletion_tests(fits, examples.inputs, found)}
    assert rows["1 variable"]["lowest"]["low"] > 0
    assert rows["1 variable"]["highest"]["low"] > 3 * rows["1 variable"]["lowest"]["high"]


def test_recomputed_nodes_and_a_deleted_variable_equal_the_pipelines(tmp_path, synthetic):
    def tensors(kind):
        return TensorFile(tmp_path / f"work/tasks/m/main/{kind}.pt", kind).all.inputs

    build(study := small_study(tmp_path, synthetic), only=("graphs", "summary"))
    graphs, summaries = tensors("graphs"), tensors("summary")
    recomputed = graphs.with_values(graphs.edge_features[:, 1])
    torch.testing.assert_close(recomputed.node_features, graphs.node_features, atol=1e-5, rtol=1e-5)

    # Variable 0 is creatinine. Half of the stays lose it.
    loses = torch.arange(len(graphs)) % 2 == 0
    gone = set(
        TensorFile(tmp_path / "work/tasks/m/main/graphs.pt", "graphs").contents["subject_id"][::2]
    )
    is_gone = pl.col("subject_id").cast(int).is_in(gone) & (pl.col("itemid") == "50912")
    edit_raw(tmp_path / "mimic/hosp/labevents.csv.gz", lambda rows: rows.filter(~is_gone))
    build(study, only=("graphs", "summary"))
    fewer = graphs.without(torch.where(loses, 0, -1))
    for name in ("node_offsets", "node_variable", "edge_offsets"):
        assert torch.equal(getattr(fewer, name), getattr(tensors("graphs"), name))
    expected = tensors("summary").features[loses]
    found = summaries.without(torch.zeros(len(graphs), dtype=int)).features[loses]
    torch.testing.assert_close(found, expected, equal_nan=True)


class Weighing(torch.nn.Module):
    """Its logit is twice the mean of variable 0, less the mean of variable 1."""

    device = torch.device("cpu")

    def forward(self, graphs):
        terms = graphs.node_features[:, 1] * torch.tensor([2.0, -1, 0, 0])[graphs.node_variable]
        return torch.zeros(len(graphs)).index_add(0, graphs.stay_of_node, terms)


ONE_STAY = Graphs(
    torch.zeros(1, 1),
    is_lab=torch.zeros(4, dtype=bool),
    node_offsets=torch.tensor([0, 3]),
    node_variable=torch.tensor([0, 1, 2]),
    node_features=torch.zeros(3, 6),
    edge_offsets=torch.tensor([0, 2, 3, 4]),
    edge_features=torch.tensor([[0, 1], [1, 2], [0, -1], [0, 3.0]]),
)


def test_attributions_by_hand_and_checked_by_deletion():
    assert observations.attributions([Weighing()], ONE_STAY).tolist() == pytest.approx([1, 2, 1, 0])
    graphs = planted("graphs", stays=60).inputs
    graphs = graphs.with_values(graphs.edge_features[:, 1])
    sizes = observations.attributions([Weighing()], graphs).abs()
    row = observations.deletion_tests([Weighing()], graphs, sizes)[0]
    assert row["highest"]["low"] > 0.5 and row["lowest"]["value"] < 0.1


@pytest.mark.parametrize(
    ("lowest", "goal", "expected"),
    [(-9, 2.01, [0, 1, -1, 3]), (1, 1.51, [1, 1, 0.5, 3]), (1, -9, [1, 1, 4, 3])],
)
def test_a_counterfactual_changes_the_least_and_stays_in_range(lowest, goal, expected):
    low, high = torch.tensor([lowest, lowest, -4, -4.0]), torch.full((4,), 4.0)
    values, logit = observations.counterfactual(
        [Weighing()], ONE_STAY, low, high, lambda x: x < goal
    )
    assert values.tolist() == pytest.approx(expected, abs=0.02) and (logit < goal) == (goal > 0)
