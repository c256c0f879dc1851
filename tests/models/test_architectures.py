"""Each network against its paper's equations, written out another way."""

import math

import pytest
import torch
from torch import nn

from benchmarks import stock_sequences
from icuflow.models.catalog import Entry
from icuflow.models.inputs import Examples
from tests.planted import new_model, planted


def test_coi_follows_equations_1_to_12():
    inputs = planted("hourly", stays=5).inputs
    model = new_model("coi", {"embedding_size": 4, "heads": 2, "layers": 2}, inputs).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.5)

    def dynamic_tanh(x, norm):
        return norm.gain * torch.tanh(norm.scale * x + norm.shift)

    positions = [[f(t / rate) for rate in (1, 100) for f in (math.sin, math.cos)] for t in range(6)]
    embedded = (
        inputs.flat() @ model.embedding.weight.T + model.embedding.bias + torch.tensor(positions)
    )
    alpha, beta = (
        gate.readout(gate.lstm(embedded)[0]).sigmoid()
        for gate in (model.temporal_attention, model.feature_attention)
    )
    z = embedded * beta
    for layer in model.layers:
        parts = (layer.attention.query, layer.attention.key, layer.attention.value)
        query, key, value = (linear(z).split(2, dim=2) for linear in parts)
        heads = [(query[h] @ key[h].mT / math.sqrt(2)).softmax(dim=2) @ value[h] for h in (0, 1)]
        z = dynamic_tanh(z + layer.attention.out(torch.cat(heads, dim=2)), layer.after_attention)
        z = dynamic_tanh(z + layer.feed_forward(z), layer.after_feed_forward)
    torch.testing.assert_close(model(inputs), model.head((z * alpha).sum(dim=1) / 6)[:, 0])


def test_chirp_matches_pygs_layers_in_outputs_and_gradients():
    from torch_geometric.data import Batch

    from benchmarks.stock_chirp import StockChirp
    from icuflow.models.pyg import StayGraphs

    examples = planted("graphs", stays=12)
    model = new_model("chirp", {"hidden_size": 8, "heads": 2, "layers": 3}, examples.inputs).eval()
    edges = examples.inputs.edge_features.requires_grad_()
    batch = Batch.from_data_list(list(StayGraphs(examples, torch.arange(12), [])))
    expected, found = StockChirp(model).eval()(batch), model.outputs(examples.inputs)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    gradients = [
        torch.autograd.grad(y.square().sum(), [edges, *model.parameters()])
        for y in (found, expected)
    ]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_chirps_auxiliary_loss_ignores_unknown_lengths():
    examples = planted("graphs", stays=3)
    batch = Examples(examples.inputs, examples.label, torch.tensor([math.e - 1, math.nan, 0]))
    model = new_model("chirp", {}, batch.inputs).eval()
    logits, lengths = model.outputs(batch.inputs).unbind(1)
    mortality = nn.functional.binary_cross_entropy_with_logits(logits, batch.label)
    auxiliary = ((lengths[0] - 1) ** 2 + lengths[2] ** 2) / 3
    torch.testing.assert_close(model.loss(batch), mortality + 0.05 * auxiliary)


def test_gru_d_follows_its_equations_and_takes_nothing_imputed():
    inputs = planted("hourly", stays=8).inputs
    steps = torch.arange(6)[:, None]
    carried = inputs.values.gather(1, (steps - inputs.since_seen).clamp(min=0))
    imputed = torch.where(inputs.since_seen > steps, 99.0, carried)
    model = new_model("gru_d", {}, inputs).eval()
    nn.init.normal_(model.value_decay, std=9)
    expected = stock_sequences.gru_d(
        model, inputs.values, inputs.mask.float(), inputs.since_seen.float(), inputs.static
    )
    torch.testing.assert_close(model(inputs.of(inputs.static, imputed, inputs.mask)), expected)


def test_mtand_attends_over_each_variables_own_times():
    graphs = planted("graphs", stays=4).inputs
    model = new_model("mtand", {"references": 3, "embedding_size": 8}, graphs)
    queries = model.query(model.embed(torch.tensor([0, 0.5, 1]))).chunk(2, dim=1)
    for node, found in enumerate(model.interpolate(graphs)):
        times, values = graphs.edge_features[graphs.node_of_edge == node].T
        keys = model.key(model.embed(times)).chunk(2, dim=1)
        expected = [(queries[h] @ keys[h].T / 2).softmax(dim=1) @ values for h in (0, 1)]
        torch.testing.assert_close(found, torch.stack(expected))


def test_retains_contributions_add_up_to_its_logit_and_look_only_forward():
    inputs = planted("hourly", stays=5).inputs
    model, features = new_model("retain", {}, inputs).eval(), inputs.flat()
    alpha, contributions = model.contributions(features)
    torch.testing.assert_close(contributions.sum(dim=(1, 2)) + model.output.bias, model(inputs))
    assert alpha.sum(dim=1).tolist() == pytest.approx([1] * 5)
    # Time is reversed, so a step's weights do not depend on the steps before it.
    betas = [model.attention(model.embedding(x))[1] for x in (features, features[:, 2:])]
    torch.testing.assert_close(betas[0][:, 2:], betas[1])


def test_stagenets_cell_follows_the_ordered_update():
    model = new_model("stagenet", {"hidden_size": 6, "stages": 3}, planted("hourly", 2).inputs)
    given, state, cell = torch.randn(1, 30), torch.randn(1, 6), torch.randn(1, 3, 2)
    raw = (given + model.from_state(state))[0]
    keep = raw[:3].softmax(0).cumsum(0).repeat_interleave(2)
    write = raw[3:6].flip(0).softmax(0).cumsum(0).flip(0).repeat_interleave(2)
    (forget, admit, show), candidate = raw[6:24].sigmoid().chunk(3), raw[24:].tanh()
    both, old = keep * write, cell.flatten()
    new = (
        both * (forget * old + admit * candidate) + (keep - both) * old + (write - both) * candidate
    )
    torch.testing.assert_close(model.step(given, state, cell)[0][0], show * new.tanh())


def test_the_ablations_remove_what_they_name():
    variants = {
        name: (base, changes)
        for base, settings in {"coi": {}, "chirp": {"preset": "paper"}}.items()
        for name, changes in Entry("classifiers", base).variants("ablation", settings).items()
    }
    assert len(variants) == 12 and variants["chirp_no_balancing"][1] == {"imbalance": "none"}
    hourly, graphs = planted("hourly", 6).inputs, planted("graphs", 6).inputs
    models = {
        name: new_model(base, changes, hourly if base == "coi" else graphs).eval()
        for name, (base, changes) in variants.items()
    }
    parts = {
        name.removeprefix("coi_"): [
            bool(m.temporal_attention),
            bool(m.feature_attention),
            len(m.layers),
        ]
        for name, m in models.items()
        if name.startswith("coi") and m(hourly).isfinite().all()
    }
    assert parts == {
        "no_temporal": [0, 1, 1],
        "no_feature": [1, 0, 1],
        "no_transformer": [1, 1, 0],
        "temporal_only": [1, 0, 0],
        "feature_only": [0, 1, 0],
        "transformer_only": [0, 0, 1],
        "layer_norm": [1, 1, 1],
    }
    assert isinstance(models["coi_layer_norm"].layers[0].after_attention, nn.LayerNorm)

    def moved_by(name, column):
        other = graphs.take(torch.arange(6))
        other.edge_features[:, column] = torch.rand(len(other.edge_features))
        return not torch.equal(models[name](other), models[name](graphs))

    assert [moved_by("chirp_no_time", column) for column in (0, 1)] == [False, True]
    assert moved_by("chirp_one_relation", 0) and not moved_by("chirp_no_reverse", 1)
    [relation] = models["chirp_one_relation"].layers[0].to_visit
    assert models["chirp_one_relation"].layers[0].from_visit[0] is relation.source
