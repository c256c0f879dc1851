import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn

from icuflow.models import catalog, trainer
from icuflow.models.blending import blend_weights
from icuflow.models.calibration import Calibration
from icuflow.models.contract import Fit
from icuflow.models.layers import Dropout
from icuflow.models.trainer import TrainingSettings, _rate
from icuflow.models.validation_metrics import scores_of
from tests.planted import fitted, new_model, planted, quick


@pytest.mark.parametrize("name", catalog.names("classifiers"))
def test_the_contract(name):
    model, examples, _ = fitted(name, Fit(1))
    logits = model.predict(examples.inputs)
    assert roc_auc_score(examples.label[240:], logits[240:]) > 0.9
    assert logits.isfinite().all()

    alone = [model.predict(examples.inputs.take(torch.tensor([stay]))) for stay in (0, 7)]
    torch.testing.assert_close(torch.cat(alone), logits[[0, 7]], atol=1e-5, rtol=1e-5)

    reloaded = new_model(name, quick(name), examples.inputs)
    reloaded.restore(model.state())
    assert torch.equal(reloaded.predict(examples.inputs), logits)

    assert torch.equal(fitted(name, Fit(1))[0].predict(examples.inputs), logits)
    is_same = torch.equal(fitted(name, Fit(2))[0].predict(examples.inputs), logits)
    assert is_same != model.is_random


@pytest.mark.parametrize("name", ["coi", "chirp"])
def test_an_interrupted_fit_goes_on_from_its_last_epoch_to_the_same_end(
    name, tmp_path, monkeypatch
):
    monkeypatch.setattr(trainer, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    epochs = []

    def progress(share):
        epochs.append(round(6 * share))
        if epochs[-1] == 3:
            raise KeyboardInterrupt

    fit = Fit(1, tmp_path / "checkpoint", progress)
    with pytest.raises(KeyboardInterrupt):
        fitted(name, fit, patience=9)
    resumed, examples, curve = fitted(name, fit, patience=9)
    unbroken, _, unbroken_curve = fitted(name, Fit(1), patience=9)
    assert epochs == list(range(1, 7)) and curve == unbroken_curve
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


@pytest.mark.parametrize(
    "name", sorted(set(catalog.names("classifiers")) - {"logistic", "lightgbm", "gru"})
)
def test_the_papers_settings_train_and_lie_in_the_papers_grid(name):
    examples = planted(catalog.Entry("classifiers", name).representation, stays=24)
    model = new_model(name, {"preset": "paper", "epochs": 1}, examples.inputs)
    assert len(model.fit(examples, examples, Fit(1))) == 1
    assert all(getattr(model.settings, setting) in values for setting, values in model.grid.items())


def test_warm_up_and_cosine():
    settings = TrainingSettings(learning_rate=0.1, schedule="cosine", warmup_steps=10)
    rates = [_rate(settings, step, 110) for step in (0, 9, 60, 110)]
    assert rates == pytest.approx([0.01, 0.1, 0.05, 0])


def test_the_validation_auroc_is_scikit_learns_with_ties():
    torch.manual_seed(0)
    logits, label = torch.randn(200).round(decimals=1), (torch.rand(200) < 0.3).float()
    assert scores_of(logits, label)["validation_auroc"] == pytest.approx(
        roc_auc_score(label, logits)
    )


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.25)(torch.ones(4, 50_001))
    assert (dropped == 0).float().mean(dim=1).tolist() == pytest.approx([0.25] * 4, abs=0.01)
    assert dropped.max() == pytest.approx(4 / 3)


def test_the_ensemble_leans_toward_the_member_that_knows():
    random = np.random.default_rng(0)
    members = random.normal(0, 2, (5000, 2))
    label = random.random(5000) < 1 / (1 + np.exp(-members[:, 0]))
    assert blend_weights(members, label) == pytest.approx([0.75, 0.25], abs=0.02)
    assert blend_weights(members[:150], label[:150]).tolist() == [0.5, 0.5]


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


def test_the_threshold_has_the_best_f1_and_the_temperature_undoes_a_stretch():
    calibration = Calibration.fit(np.arange(6.0), np.array([0, 1, 0, 0, 1, 1]))
    assert (calibration.risk(np.arange(6.0)) >= calibration.threshold).tolist() == [
        0,
        0,
        0,
        0,
        1,
        1,
    ]
    random = np.random.default_rng(0)
    log_odds = random.normal(-1, 1.5, 20_000)
    label = random.random(20_000) < 1 / (1 + np.exp(-log_odds))
    assert Calibration.fit(3 * log_odds, label).temperature == pytest.approx(3, abs=0.15)
