import math

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from icuflow.models import catalog
from icuflow.models.calibration import Calibration
from icuflow.models.contract import Fit
from icuflow.models.inputs import Examples, Graphs, Hourly, Summaries
from icuflow.models.trainer import TrainingSettings, _order, _rate
from icuflow.workflow.bundle import parse_settings

QUICK = {"epochs": 8, "learning_rate": 0.01, "batch_size": 32}
SETTINGS = {"coi": QUICK, "chirp": QUICK | {"hidden_size": 16}}


def new_model(name, settings, inputs):
    kind = catalog.model_class("classifiers", name)
    return kind(parse_settings(kind, settings), inputs)


def planted(representation, stays=300):
    """Variable 0 is higher in those who die. Stay 0 has no measurement at all."""
    torch.manual_seed(0)
    label, static = (torch.rand(stays) < 0.3).float(), torch.randn(stays, 2)
    values = torch.randn(stays, 6, 4)
    values[..., 0] += 2 * label[:, None]
    mask = torch.rand(values.shape) < 0.4
    mask[:, 0, 0], mask[0] = True, False
    counts = mask.sum(dim=1)
    means = (values * mask).sum(dim=1) / counts
    if representation == "summary":
        inputs = Summaries(static, means)
    elif representation == "hourly":
        inputs = Hourly(static, values * mask, mask, torch.zeros(mask.shape, dtype=torch.int16))
    else:
        stay, variable, hour = mask.mT.nonzero().T
        seen = counts > 0
        inputs = Graphs(
            static,
            is_lab=torch.tensor([False, True, False, True]),
            node_offsets=nn.functional.pad(seen.sum(dim=1).cumsum(0), (1, 0)),
            node_variable=seen.nonzero()[:, 1],
            node_features=means[seen][:, None].expand(-1, 6),
            edge_offsets=nn.functional.pad(counts[seen].cumsum(0), (1, 0)),
            edge_features=torch.stack([hour / 6, values[stay, hour, variable]], dim=1),
        )
    lengths = torch.where(torch.rand(stays) < 0.1, torch.nan, 2 + 5 * label)
    return Examples(inputs, label, lengths)


def fitted(name, fit, **settings):
    examples = planted(catalog.representation_of("classifiers", name))
    torch.manual_seed(fit.seed)
    model = new_model(name, SETTINGS.get(name, {}) | settings, examples.inputs)
    curve = model.fit(*map(examples.take, torch.arange(240).split(180)), fit)
    return model, examples, curve


@pytest.mark.parametrize("name", catalog.names("classifiers"))
def test_the_contract(name):
    model, examples, _ = fitted(name, Fit(1))
    logits = model.predict(examples.inputs)
    assert roc_auc_score(examples.label[240:], logits[240:]) > 0.9
    assert logits.isfinite().all()

    alone = [model.predict(examples.inputs.take(torch.tensor([stay]))) for stay in (0, 7)]
    torch.testing.assert_close(torch.cat(alone), logits[[0, 7]], atol=1e-5, rtol=1e-5)

    reloaded = new_model(name, SETTINGS.get(name, {}), examples.inputs)
    reloaded.restore(model.state())
    assert torch.equal(reloaded.predict(examples.inputs), logits)

    assert torch.equal(fitted(name, Fit(1))[0].predict(examples.inputs), logits)
    is_same = torch.equal(fitted(name, Fit(2))[0].predict(examples.inputs), logits)
    assert is_same != model.is_random


@pytest.mark.parametrize("name", ["coi", "chirp"])
def test_an_interrupted_fit_goes_on_from_its_last_epoch_to_the_same_end(name, tmp_path):
    epochs = []

    def progress(done, _):
        epochs.append(done)
        if done == 3:
            raise KeyboardInterrupt

    fit = Fit(1, tmp_path / "checkpoint", progress)
    with pytest.raises(KeyboardInterrupt):
        fitted(name, fit, patience=9)
    resumed, examples, curve = fitted(name, fit, patience=9)
    unbroken, _, unbroken_curve = fitted(name, Fit(1), patience=9)
    assert epochs == list(range(1, 9)) and curve == unbroken_curve
    assert torch.equal(resumed.predict(examples.inputs), unbroken.predict(examples.inputs))


def test_early_stopping_keeps_the_best_epoch():
    model, examples, curve = fitted("coi", Fit(1), epochs=200, patience=2)
    assert len(curve) < 200
    best = curve[-3]
    assert best["validation_auroc"] == max(row["validation_auroc"] for row in curve)
    held_out = examples.take(torch.arange(180, 240))
    loss = nn.functional.binary_cross_entropy_with_logits(
        model.predict(held_out.inputs), held_out.label
    )
    assert loss.item() == pytest.approx(best["validation_loss"])


@pytest.mark.parametrize("name", ["coi", "chirp"])
def test_the_papers_settings_train_and_can_be_overridden(name):
    examples = planted(catalog.representation_of("classifiers", name), stays=40)
    settings = {"preset": "paper", "epochs": 2}
    assert (
        new_model(name, settings, examples.inputs).settings.layers == {"coi": 8, "chirp": 4}[name]
    )
    assert len(new_model(name, settings, examples.inputs).fit(examples, examples, Fit(1))) == 2


def test_warm_up_cosine_and_balanced_sampling():
    settings = TrainingSettings(learning_rate=0.1, schedule="cosine", warmup_steps=10)
    rates = [_rate(settings, step, 110) for step in (0, 9, 60, 110)]
    assert rates == pytest.approx([0.01, 0.1, 0.05, 0])
    torch.manual_seed(0)
    label = (torch.arange(4000) < 400).float()
    assert label[_order(label, is_balanced=True)].mean() == pytest.approx(0.5, abs=0.03)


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
        projected = z @ layer.attention.in_proj_weight.T + layer.attention.in_proj_bias
        query, key, value = (part.split(2, dim=2) for part in projected.split(4, dim=2))
        heads = [(query[h] @ key[h].mT / math.sqrt(2)).softmax(dim=2) @ value[h] for h in (0, 1)]
        z = dynamic_tanh(
            z + layer.attention.out_proj(torch.cat(heads, dim=2)), layer.after_attention
        )
        z = dynamic_tanh(z + layer.feed_forward(z), layer.after_feed_forward)
    torch.testing.assert_close(model(inputs), model.head((z * alpha).sum(dim=1) / 6)[:, 0])


def test_chirp_matches_pygs_layers_in_outputs_and_gradients():
    from torch_geometric.data import Batch
    from torch_geometric.nn import GATv2Conv, HeteroConv

    from icuflow.models.pyg import NODE_TYPES, StayGraphs

    examples = planted("graphs", stays=12)
    model = new_model("chirp", {"hidden_size": 8, "heads": 2, "layers": 3}, examples.inputs).eval()
    batch = Batch.from_data_list(list(StayGraphs(examples, torch.arange(12), [])))

    def stock(source):
        convolution = GATv2Conv((8, 8), 4, heads=2, edge_dim=2, add_self_loops=False, bias=False)
        convolution.lin_l, convolution.lin_r = source, nn.Linear(8, 8)
        return convolution

    state = {"visit": model.encode_visit(batch["visit"].x)}
    for kind, encoder in zip(NODE_TYPES, model.encode_nodes, strict=True):
        state[kind] = encoder.layers(
            torch.cat([batch[kind].x, encoder.identity(batch[kind].variable)], 1)
        )
    for layer in model.layers:
        relations, updates = {}, {"visit": layer.update_visit}
        for kind, ours in zip(NODE_TYPES, layer.to_visit, strict=True):
            theirs = relations[kind, "measured_at", "visit"] = stock(ours.source)
            del theirs.att
            theirs.lin_r, theirs.lin_edge, theirs.att = ours.target, ours.edge, ours.score[None]
        for kind, ours, update in zip(
            NODE_TYPES, layer.from_visit, layer.update_nodes, strict=False
        ):
            relations["visit", "rev_measured_at", kind], updates[kind] = stock(ours), update
        messages = HeteroConv(relations)(state, batch.edge_index_dict, batch.edge_attr_dict)
        state = {kind: update(state[kind], messages[kind]) for kind, update in updates.items()}

    expected, found = model.readout(state["visit"]), model.outputs(examples.inputs)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    gradients = [
        torch.autograd.grad(y.square().sum(), model.parameters()) for y in (found, expected)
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


def test_calibration_undoes_a_shift_and_a_stretch():
    random = np.random.default_rng(0)
    log_odds = random.normal(-2, 1.5, 50_000)
    label = random.random(50_000) < 1 / (1 + np.exp(-log_odds))
    calibration = Calibration.fit(2 * log_odds + 3, label)
    assert (calibration.slope, calibration.intercept) == pytest.approx((0.5, -1.5), abs=0.03)


def test_a_tiny_validation_set_cannot_reverse_the_ranking():
    logits = np.arange(8.0)
    calibration = Calibration.fit(logits, np.eye(8)[0])
    assert calibration.slope == 1 and calibration.risk(logits).mean() == pytest.approx(
        1 / 8, abs=1e-4
    )
    assert Calibration.fit(logits, np.zeros(8)).risk(np.zeros(1)) == 0.5
