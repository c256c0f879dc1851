"""Each figure of the evaluation against scikit-learn, SciPy or a hand calculation."""

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from icuflow.outcomes.binary.analysis import ANALYSIS
from icuflow.outcomes.binary.calibration_table import line_measure
from icuflow.outcomes.binary.curves import net_benefit
from icuflow.outcomes.binary.metrics import classification_measure, classification_metrics
from icuflow.pipeline.evaluation import bootstrap
from icuflow.pipeline.evaluation.analysis import analyse
from tests.studies import bare_build


def predictions(label, risk):
    rows = pl.DataFrame({"label": np.array(label, int), "prediction": risk, "threshold": 0.5})
    return rows.with_columns(subject_id=pl.int_range(pl.len()), weight=1.0)


def test_people_are_resampled_with_all_their_rows():
    random = np.random.default_rng(0)
    once = predictions(random.random(200) < 0.3, random.random(200))
    found, expected = map(classification_metrics, (pl.concat([once] * 5), once))
    for column in ("value", "low", "high", "patients", "positives"):
        assert found[column].to_list() == pytest.approx(expected[column].to_list())


def by_name(label, risk):
    return {
        row["metric"]: row for row in classification_metrics(predictions(label, risk)).to_dicts()
    }


def scipy_interval(statistic, *columns):
    found = stats.bootstrap(
        columns,
        statistic,
        paired=True,
        method="percentile",
        n_resamples=400,
        rng=2,
        vectorized=False,
    )
    return tuple(found.confidence_interval)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 10), st.booleans(), st.integers(0, 3)), min_size=2))
@pytest.mark.filterwarnings("ignore:invalid value")  # of a metric that has no value
def test_weighted_metrics_equal_scikit_learns_on_repeated_rows(patients):
    tenths, label, weights = np.array(patients).T
    outcome, risk = label.repeat(weights), tenths.repeat(weights) / 10
    assume(len(set(outcome)) == 2 and risk.max() >= 0.5)
    found = classification_measure(predictions(label, tenths / 10))[0](weights[:, None] * 1.0)
    expected = {
        "auroc": reference.roc_auc_score(outcome, risk),
        "auprc": reference.average_precision_score(outcome, risk),
        "brier": reference.brier_score_loss(outcome, risk),
        **{
            name: getattr(reference, f"{name}_score")(outcome, risk >= 0.5)
            for name in ("f1", "accuracy", "precision", "recall")
        },
    }
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)


def test_calibration_error_and_net_benefit_by_hand():
    # Bins of 1/15: {0.01, 0.05} has 1 death, {0.1} none, {0.95, 1.0} two.
    label, risk = np.array([0, 1, 0, 1, 1]), np.array([0.01, 0.05, 0.1, 0.95, 1.0])
    assert by_name(label, risk)["ece"]["value"] == pytest.approx((0.94 + 0.1 + 0.05) / 5)
    assert net_benefit(label, risk, np.array([0.1, 0.5])) == pytest.approx([(2 - 1 / 9) / 5, 2 / 5])


def test_too_few_outcomes_cannot_be_estimated():
    none = by_name([0, 0, 0], [0.1, 0.2, 0.3])
    assert none["auroc"]["value"] is None and "cannot be estimated" in none["auroc"]["note"]
    assert none["brier"]["value"] == pytest.approx(0.14 / 3)
    one = by_name([0, 0, 1], [0.1, 0.2, 0.3])["auroc"]
    assert (one["value"], one["low"]) == (1, None) and "cannot be estimated" in one["note"]


def test_the_calibration_line_and_its_one_step_resamples_match_full_fits():
    random = np.random.default_rng(0)
    x = random.normal(-1, 1.5, 2000)
    label = (random.random(2000) < special.expit(0.7 * x + 0.3)).astype(int)
    weights = np.column_stack(
        [np.ones(2000), np.bincount(random.integers(2000, size=2000), minlength=2000)]
    )
    found = line_measure(label, special.expit(x))(weights)
    for column, w in enumerate(weights.T):
        slope = LogisticRegression(C=np.inf, tol=1e-8).fit(x[:, None], label, w).coef_[0, 0]
        loss = lambda a, w=w: reference.log_loss(label, special.expit(x + a), sample_weight=w)  # noqa: E731
        expected = (slope, optimize.minimize_scalar(loss).x)
        assert (found["slope"][column], found["intercept"][column]) == pytest.approx(
            expected, abs=0.005 if column else 1e-5
        )


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    """A model that is worse for women, and a noisier one. One insurer has 15 patients."""
    random, folder = np.random.default_rng(1), tmp_path_factory.mktemp("analysed")
    truth, is_female = random.normal(-1, 2, 600), np.arange(600) % 2 == 0
    people = pl.DataFrame(
        {
            "label": (random.random(600) < special.expit(truth)).astype(int),
            "sex": np.where(is_female, "female", "male"),
            "insurance": ["rare"] * 15 + ["common"] * 485 + [None] * 100,
        }
    ).with_columns(
        **dict.fromkeys(["age_band", "ethnicity", "group"], pl.lit("all")),
        subject_id=pl.int_range(600),
        threshold=0.4,
        seeds=[7, 8],
    )
    parts = []
    for model, noise in [("good", 2 * is_female), ("noisy", 4)]:
        by_seed = special.expit(truth + noise * random.normal(size=(2, 600))).T
        risks = dict.fromkeys(
            ["prediction", "uncalibrated", "temperature_only"], by_seed.mean(axis=1)
        )
        rows = people.with_columns(**risks, weight=1.0, by_seed=pl.Series(by_seed).arr.to_list())
        parts.append(bootstrap.labelled(rows, model=model, source="s", split="test"))
    pl.concat(parts).write_parquet(folder / "predictions.parquet")
    analyse(
        bare_build(folder / "seeds.parquet"), folder / "predictions.parquet", None, ANALYSIS, []
    )
    return parts, {path.stem: pl.read_parquet(path) for path in folder.glob("*.parquet")}


def auroc(label, risk):
    return stats.mannwhitneyu(risk[label == 1], risk[label == 0]).statistic / (
        label.sum() * (1 - label).sum()
    )


def test_intervals_and_paired_differences_agree_with_scipys_bootstrap(analysed):
    (good, noisy), tables = analysed
    label, first, second = (
        c.to_numpy() for c in (good["label"], good["prediction"], noisy["prediction"])
    )
    found = by_name(label, first)["auroc"]
    assert (found["low"], found["high"]) == pytest.approx(
        scipy_interval(auroc, label, first), abs=0.01
    )
    [gap] = tables["differences"].filter(model="noisy", other="good", metric="auroc").to_dicts()
    assert gap["value"] == pytest.approx(auroc(label, second) - auroc(label, first))
    expected = scipy_interval(lambda y, a, b: auroc(y, b) - auroc(y, a), label, first, second)
    assert (gap["low"], gap["high"]) == pytest.approx(expected, abs=0.012) and gap[
        "p_value"
    ] == 2 / 1001


def test_seeds_operating_points_and_subgroups(analysed):
    (good, _), tables = analysed
    label = good["label"].to_numpy()
    [seeds] = tables["seeds"].filter(model="good", metric="auroc").to_dicts()
    alone = [auroc(label, good["by_seed"].list.get(n).to_numpy()) for n in (0, 1)]
    assert [*seeds["values"], seeds["mean"], seeds["std"]] == pytest.approx(
        [*alone, np.mean(alone), stats.tstd(alone)]
    )

    tn, fp, fn, tp = reference.confusion_matrix(label, good["prediction"] >= 0.4).ravel()
    point = tables["operating_points"].filter(model="good", is_best_f1=True)
    assert dict(point["metric", "value"].rows()) == pytest.approx(
        {
            "sensitivity": tp / (tp + fn),
            "specificity": tn / (tn + fp),
            "ppv": tp / (tp + fp),
            "npv": tn / (tn + fn),
        }
    )

    subgroups = tables["subgroups"].filter(model="good", metric="auroc")
    by_sex = [
        reference.roc_auc_score(*good.filter(sex=sex)["label", "prediction"])
        for sex in ("female", "male")
    ]
    assert subgroups.filter(attribute="sex")["value"].to_list() == pytest.approx(by_sex)
    assert tables["disparities"].filter(model="good", attribute="sex")[
        "attribute", "worst", "ratio"
    ].rows() == [("sex", "female", pytest.approx(by_sex[0] / by_sex[1]))]
    insurers = subgroups.filter(attribute="insurance")
    assert insurers["level", "patients"].rows() == [("common", 485), ("rare or unknown", 115)]
