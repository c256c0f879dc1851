import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference

from icuflow.pipeline.evaluation.metrics import classification_metrics, weighted_metrics


def by_name(label, risk):
    found = classification_metrics(np.array(label), np.array(risk))
    return {row["metric"]: row for row in found.to_dicts()}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 10), st.booleans(), st.integers(0, 3)), min_size=2))
def test_weighted_metrics_equal_scikit_learns_on_repeated_rows(patients):
    tenths, label, weights = np.array(sorted(patients, reverse=True)).T
    outcome, risk = label.repeat(weights), tenths.repeat(weights) / 10
    assume(len(set(outcome)) == 2)
    found = weighted_metrics(label, tenths / 10, weights[None].astype(float))
    assert found["auroc"] == pytest.approx(reference.roc_auc_score(outcome, risk))
    assert found["auprc"] == pytest.approx(reference.average_precision_score(outcome, risk))
    assert found["brier"] == pytest.approx(reference.brier_score_loss(outcome, risk))


def test_calibration_error_by_hand():
    # Bins of 1/15: {0.01, 0.05} has 1 death, {0.1} none, {0.95, 1.0} two.
    found = by_name([0, 1, 0, 1, 1], [0.01, 0.05, 0.1, 0.95, 1.0])
    assert found["ece"]["value"] == pytest.approx((0.94 + 0.1 + 0.05) / 5)


def test_the_interval_agrees_with_scipys_bootstrap():
    random = np.random.default_rng(1)
    risk = random.random(300)
    label = random.random(300) < risk
    interval = stats.bootstrap(
        (label, risk),
        reference.roc_auc_score,
        paired=True,
        method="percentile",
        n_resamples=1000,
        rng=2,
    ).confidence_interval
    found = by_name(label, risk)["auroc"]
    assert (found["low"], found["high"]) == pytest.approx(tuple(interval), abs=0.01)


def test_too_few_outcomes_cannot_be_estimated():
    none = by_name([0, 0, 0], [0.1, 0.2, 0.3])
    assert none["auroc"]["value"] is None and "cannot be estimated" in none["auroc"]["note"]
    assert none["brier"]["value"] == pytest.approx(0.14 / 3)
    one = by_name([0, 0, 1], [0.1, 0.2, 0.3])["auroc"]
    assert (one["value"], one["low"]) == (1, None) and "cannot be estimated" in one["note"]
