"""Weights for those lost to follow-up, from their values to the fits and the metrics."""

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from icuflow.models.inputs import Examples, Inputs
from icuflow.pipeline.censoring import censoring_weights
from tests.studies import build, table, write_study

QUICK = {"epochs": 4, "hidden_size": 4, "learning_rate": 0.03}
CONSTANT = '''
import numpy as np, torch, icuflow

class Rate(icuflow.Model):
    """As in release 0.1.0, it knows nothing of weights."""
    representation = "summary"
    def __init__(self, settings, example): pass
    def fit(self, train, validation, fit):
        self.rate = train.label.mean().numpy()
        return []
    def predict(self, inputs): return torch.full((len(inputs),), float(self.rate)).logit()
    def state(self): return {"rate": self.rate}
    def restore(self, state): self.rate = state["rate"]
'''


def test_weights_by_hand():
    """Of the 4 left after the outcome on day 2, one is lost then. On day 5, one of 2 is."""
    followed = np.array([2, 2, 4, 5, 9.0])
    weights = censoring_weights(followed, np.array([False, True, False, True, False]))
    assert weights / weights[0] == pytest.approx([1, 4 / 3, 8 / 3])
    assert weights.mean() == pytest.approx(1)
    assert censoring_weights(followed, np.zeros(5, bool)).tolist() == [1] * 5


def test_a_resample_follows_the_weights_and_loses_nobody():
    weight = torch.tensor([0.5, 0.75, 1.75], dtype=torch.double)
    examples = Examples(Inputs(torch.zeros(3)), torch.arange(3), torch.zeros(3), weight=weight)
    counts = torch.stack([examples.unweighted(seed).label.bincount() for seed in range(200)])
    assert counts.min() == 1
    assert counts.double().mean(0).tolist() == pytest.approx([1, 1.5, 3.5], abs=0.1)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """The study, and the rate of failure had nobody left. Over two in five do each year."""
    folder, random, size = tmp_path_factory.mktemp("lost"), np.random.default_rng(0), 12_000
    creatinine = random.lognormal(0.2, 0.3, size)
    fails, dies, leaves = (
        200 + np.ceil(random.exponential(365 / rate, size))
        for rate in (0.025 * creatinine**2, 0.12, 0.55)
    )
    ends = np.minimum.reduce([fails, dies, leaves, np.full(size, 2000)])
    people = {"subject_id": range(size), "follow_up": ends}
    pl.DataFrame(people | {"kidney_failure": fails == ends, "died": dies == ends}).write_csv(
        folder / "patients.csv"
    )
    values = pl.DataFrame({"subject_id": range(size), "concept": "creatinine", "value": creatinine})
    pl.concat(values.with_columns(time=day) for day in (0, 150)).write_csv(folder / "events.csv")
    (folder / "constant.py").write_text(CONSTANT)
    study = write_study(
        folder,
        {"table": "."},
        {"sources": {"main": {"kind": "table", "path": ".", "time_unit": "days"}}},
        kind="kidney-failure",
        visits=2,
        days_per_visit=100,
        seeds=[1],
        models=["logistic", "lightgbm", "bilstm", "rate"],
        settings={"bilstm": QUICK, "rate": {"model": "constant:Rate"}},
    )
    build(study, only=("predictions",))
    return study, ((fails <= 199 + 730) & (fails <= dies)).mean()


def test_the_weighted_rate_of_kidney_failure_is_the_true_one(simulated):
    study, truth = simulated
    cohort = table(study, "tasks/m/main/cohort")
    assert cohort["label"].mean() > truth + 0.035
    assert np.average(cohort["label"], weights=cohort["weight"]) == pytest.approx(truth, abs=0.01)


@pytest.mark.parametrize("model", ["logistic", "lightgbm", "bilstm", "rate", "ensemble"])
def test_fits_and_metrics_follow_the_weights(simulated, model):
    study, truth = simulated
    rows = table(study, "tasks/m/predictions").filter(model=model, split="test")
    for column in ("uncalibrated", "prediction"):
        assert np.average(rows[column], weights=rows["weight"]) == pytest.approx(truth, abs=0.02)
    found = table(study, "tasks/m/metrics").filter(model=model, split="test")
    given = {"y_true": rows["label"], "sample_weight": rows["weight"]}
    for name, expected in {
        "auroc": roc_auc_score(y_score=rows["prediction"], **given),
        "auprc": average_precision_score(y_score=rows["prediction"], **given),
        "brier": brier_score_loss(y_proba=rows["prediction"], **given),
    }.items():
        assert found.filter(metric=name)["value"].item() == pytest.approx(expected)
