import numpy as np
import polars as pl
import pytest

from icuflow.outcomes.number.calibrating import Quantiles
from icuflow.outcomes.number.metrics import number_metrics


def skewed(random, size):
    """The number's median is exp(output), and its spread grows with it."""
    outputs = random.normal(size=size)
    return outputs, np.exp(outputs + 0.5 * random.normal(size=size))


@pytest.mark.parametrize("people", [150, 3000])
def test_intervals_cover_new_patients_and_the_prediction_is_their_median(people):
    covered, under = [], []
    for random in map(np.random.default_rng, range(20)):
        fitted = Quantiles.fit(*skewed(random, people), np.ones(people), np.arange(people), 0.9, 0)
        outputs, truth = skewed(random, 2000)
        found = fitted.estimates(outputs)
        assert found["low"].min() >= 0
        covered.append(np.mean((found["low"] <= truth) & (truth <= found["high"])))
        under.append(np.mean(truth < found["prediction"]))
    assert np.mean(covered) == pytest.approx(0.905, abs=0.02)
    assert np.mean(under) == pytest.approx(0.5, abs=0.02)


def test_too_few_people_give_no_interval_however_many_hours_they_have():
    outputs, number = skewed(np.random.default_rng(0), 800)
    fitted = Quantiles.fit(outputs, number, np.ones(800), np.arange(800) // 100, 0.9)
    assert np.isnan(fitted.estimates(outputs)["low"]).all()


def test_metrics_are_weighted_means_beside_the_median():
    rows = pl.DataFrame(
        [(1, 10, 12, 8, 14, 1), (1, 20, 16, 12, 18, 1), (2, 3, 4, 2, 5, 2)],
        ["subject_id", "label", "prediction", "low", "high", "weight"],
        orient="row",
    )
    found = number_metrics(rows.with_columns(median=10.0))
    assert dict(found["metric", "value"].rows()) == pytest.approx(
        {"mae": 2, "mae_of_median": 6, "skill": 2 / 3, "rmse": 5.5**0.5}
        | {"coverage": 0.75, "width": 4.5}
    )
