import pytest
import torch

from icuflow.errors import UserError
from icuflow.models.contract import Fit
from icuflow.models.imbalance import balanced_draw, resample
from icuflow.models.inputs import Examples, Hourly
from icuflow.models.jobs import Job
from tests.planted import fitted, new_model, planted
from tests.studies import build, small_study, table


def overlapping(representation):
    """ADASYN and ENN act only where the outcomes mix."""
    examples = planted(representation)
    examples.label[:25] = 1 - examples.label[:25]
    return examples


@pytest.mark.parametrize("representation", ["summary", "hourly"])
@pytest.mark.parametrize("method", ["smote", "adasyn", "enn", "smote_enn"])
def test_resampling_evens_the_outcomes_and_repeats(representation, method):
    train = overlapping(representation)
    made, again = (resample(train, method, seed=1) for _ in range(2))
    assert made.label.mean() > train.label.mean() + 0.03 and torch.equal(made.label, again.label)
    if method == "smote":
        assert made.label.mean() == 0.5
        torch.testing.assert_close(made.inputs.flat()[:300], train.inputs.flat(), equal_nan=True)
        if representation == "summary":  # else a model could tell who is made up
            assert made.inputs.features[300:].isnan().any()


def test_tsmote_draws_each_step_from_the_same_point_between_two_patients():
    values = torch.tensor([[0.0, 10, 20], [2, 14, 20], *[[9, 9, 9]] * 20])[..., None]
    mask = torch.tensor([[1, 0, 0], [0, 1, 1], *[[1, 1, 1]] * 20]).bool()[..., None]
    label = (torch.arange(22) < 2).float()
    train = Examples(Hourly.of(torch.zeros(22, 1), values, mask), label, label)
    made = resample(train, "tsmote", seed=0).take(torch.arange(22, 40))
    share = made.inputs.values[:, 0] / 2
    assert made.label.all() and share.std() > 0.1
    torch.testing.assert_close(made.inputs.values, values[0].lerp(values[1], share[..., None]))
    nearer = train.take((share[:, 0] > 0.5).long()).inputs
    assert torch.equal(made.inputs.mask, nearer.mask)
    assert torch.equal(made.inputs.since_seen, nearer.since_seen)


def test_balanced_sampling_draws_both_outcomes_alike():
    torch.manual_seed(0)
    label = (torch.arange(4000) < 400).float()
    assert label[balanced_draw(label)].mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("name", ["logistic", "lightgbm", "bilstm"])
@pytest.mark.parametrize("method", ["weighted", "balanced", "smote"])
def test_rebalancing_raises_the_logits(name, method):
    (plain, examples, _), (rebalanced, _, _) = (
        fitted(name, Fit(1), imbalance=imbalance) for imbalance in ("none", method)
    )
    assert rebalanced.predict(examples.inputs).mean() > plain.predict(examples.inputs).mean()


@pytest.mark.parametrize(("name", "method"), [("chirp", "smote"), ("lightgbm", "tsmote")])
def test_a_method_that_does_not_fit_the_representation_is_refused(name, method):
    with pytest.raises(UserError, match="imbalance: Input should be 'none', 'weighted'"):
        new_model(name, {"imbalance": method}, None)


def test_folds_keep_test_patients_out_and_score_each_patient_blind(
    tmp_path, synthetic, monkeypatch
):
    from icuflow.models.classifiers import logistic
    from icuflow.models.tensor_file import TensorFile

    oversampled, held_out, run = [], [], Job.run
    monkeypatch.setattr(
        logistic, "resample", lambda train, *how: oversampled.append(train) or resample(train, *how)
    )
    monkeypatch.setattr(Job, "run", lambda job: held_out.append(job.fold) or run(job))
    settings = {"logistic": {"imbalance": "smote"}}
    study = small_study(
        tmp_path, synthetic, seeds=[1, 2, 3, 4, 5], settings=settings, window_hours=12
    )
    build(study, only="scores/logistic")
    cohort, data = (
        table(study, "tasks/m/main/cohort"),
        TensorFile(tmp_path / "work/tasks/m/main/summary.pt", "summary"),
    )
    assert held_out == [0, 1, 2, 3, 4]
    assert set(cohort["split", "fold"].rows()) == {
        ("test", -1),
        ("validation", 0),
        *(("train", n) for n in range(1, 5)),
    }
    patient_of = {row.numpy().tobytes(): n for n, row in enumerate(data.all.inputs.flat())}
    for fold, train in enumerate(oversampled):
        seen = cohort[[patient_of[row.numpy().tobytes()] for row in train.inputs.flat()]]
        assert seen.height == cohort["fold"].is_in([-1, fold]).not_().sum()
        assert set(seen["fold"]) == set(range(5)) - {fold}

    five = table(study, "tasks/m/main/scores/logistic.predictions")
    build(
        small_study(tmp_path, synthetic, settings=settings, window_hours=12), only="scores/logistic"
    )
    one = table(study, "tasks/m/main/scores/logistic.predictions")
    is_same = five["uncalibrated"] == one["uncalibrated"]
    assert (is_same == (five["split"] == "validation")).all()
