import json
import math

import numpy as np
import polars as pl
import pytest
import torch
from sklearn import metrics as reference

from icuflow.models import catalog
from icuflow.models.conformal import Interval
from icuflow.models.contract import Fit
from icuflow.models.forecasters.autoformer import AutoCorrelation
from icuflow.models.forecasters.eigen_transformer import EigenSettings, EigenTransformer, spectrum
from icuflow.models.forecasters.informer import ProbSparse
from icuflow.models.inputs import Examples
from icuflow.models.validation_metrics import mean_error
from icuflow.models.windows import Windows
from icuflow.outcomes.forecast.metrics import forecast_metrics
from icuflow.training.bundle import parse_settings
from tests.studies import build, small_study, summary, table

QUICK = {"epochs": 4, "batch_size": 32, "learning_rate": 0.005, "width": 16}


def windows_of(series, horizons=(1, 3)):
    """One window for each [day, variable] series, measured daily. Variable 0 is the target."""
    people, days = len(series), series.shape[1] - max(horizons)
    keys = torch.arange(people)[:, None] * 2**20 + torch.arange(days)
    values = series[:, :days].flatten(0, 1)
    windows = Windows(
        static=torch.zeros(people, 1),
        origin_key=keys[:, -1].clone(),
        last=series[:, days - 1, :1],
        spread=torch.ones(people, 1),
        day_keys=keys.flatten(),
        day_values=values,
        day_days_since=torch.zeros(values.shape, dtype=torch.int16),
        unmeasured=torch.full(values.shape[1:], torch.nan),
        target_variable=torch.tensor([0]),
        horizon_days=torch.tensor(horizons),
        history_days=days,
    )
    label = series[:, [days - 1 + horizon for horizon in horizons], :1].mT
    return Examples(windows, label, torch.zeros(people))


def noisy_levels():
    """Noise around each person's level: the window's mean beats the last value by 27%."""
    torch.manual_seed(0)
    examples = windows_of(torch.randn(900, 1, 2) + 0.4 * torch.randn(900, 19, 2))
    examples.label[::5, 0, 1] = torch.nan
    return examples


def fitted(name, examples, seed=1, **given):
    kind = catalog.Entry("forecasters", name).load()
    quick = QUICK if issubclass(kind, torch.nn.Module) else {}
    layers = {"layers": 2} if "transformer" in name else {}
    train, validation = map(examples.take, torch.arange(700).split(600))
    settings, _ = kind.design(parse_settings(kind, quick | layers | given), train, None)
    torch.manual_seed(seed)
    model = kind(settings, examples.inputs.first())
    model.fit(train, validation, Fit(seed))
    return model, lambda: kind(settings, examples.inputs.first())


@pytest.mark.parametrize("name", catalog.names("forecasters"))
def test_the_contract(name):
    examples = noisy_levels()
    model, blank = fitted(name, examples)
    test = examples.take(torch.arange(700, 900))
    forecast = model.predict(test.inputs)
    ratio = mean_error(forecast, test.label) / mean_error(test.inputs.last[..., None], test.label)
    assert forecast.shape == (200, 1, 2) and (ratio == 1 if name == "last_value" else ratio < 0.9)

    torch.testing.assert_close(
        model.predict(test.inputs.first()), forecast[:1], atol=1e-5, rtol=1e-5
    )
    reloaded = blank()
    reloaded.restore(model.state())
    assert torch.equal(reloaded.predict(test.inputs), forecast)
    assert torch.equal(fitted(name, examples)[0].predict(test.inputs), forecast)


def test_arima_recovers_known_coefficients_and_forecasts_by_them():
    torch.manual_seed(0)
    shocks, differences = torch.randn(700, 120), [torch.zeros(700)]
    for day in range(1, 120):
        differences.append(0.1 + 0.6 * differences[-1] + shocks[:, day] + 0.3 * shocks[:, day - 1])
    examples = windows_of(torch.stack(differences, dim=1).cumsum(dim=1)[..., None])
    model, _ = fitted("arima", examples, p=1, q=1)
    assert [c.item() for c in model.coefficients()] == pytest.approx([0.1, 0.6, 0.3], abs=0.02)
    tomorrow = examples.inputs.last[:, 0] + 0.1 + 0.6 * differences[116] + 0.3 * shocks[:, 116]
    torch.testing.assert_close(model.predict(examples.inputs)[:, 0, 0], tomorrow, atol=0.1, rtol=0)


def test_auto_correlation_rolls_values_by_the_best_delay():
    key = torch.tensor([0.0, 9, 0, 0, 0]).reshape(1, 1, 5, 1)
    value = torch.arange(5.0).reshape(key.shape)
    mixed = AutoCorrelation(1, 1).mix(key.roll(2, dims=2), key, value)
    torch.testing.assert_close(mixed, value.roll(-2, dims=2))


def test_probsparse_attends_for_the_sharpest_queries_only():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 1, 1, 30, 4)
    query[:, :, :12] *= 1000
    mixed = ProbSparse(4, 1).mix(query, key, value)
    full = torch.nn.functional.scaled_dot_product_attention(query, key, value)
    torch.testing.assert_close(mixed[:, :, :12], full[:, :, :12])
    torch.testing.assert_close(
        mixed[:, :, 12:], value.mean(dim=2, keepdim=True).expand(1, 1, 18, 4)
    )


@pytest.fixture
def three_factors():
    """Ten variables that are copies of three: the eigenvalues are 5, 3 and 2."""
    torch.manual_seed(0)
    return windows_of(torch.randn(5000, 5, 3)[..., [0] * 5 + [1] * 3 + [2] * 2])


@pytest.mark.parametrize(("variance", "heads"), [(0.45, 1), (0.75, 2), (0.9, 3)])
def test_heads_are_the_fewest_eigenvalues_that_reach_the_variance(three_factors, variance, heads):
    settings, found = EigenTransformer.design(
        EigenSettings(variance=variance, layers=1), three_factors, None
    )
    assert settings.heads == heads and settings.width % heads == 0
    assert found["eigenvalues"][:4] == pytest.approx([5, 3, 2, 0], abs=0.02)
    assert found["loadings"][0][:6] == pytest.approx([5**-0.5] * 5 + [0], abs=0.05)


@pytest.mark.parametrize(("losses", "depth"), [([0.5, 0.4, 0.45], 2), ([0.5, 0.4, 0.39995], 3)])
def test_depth_grows_until_the_gain_is_too_small_and_the_best_is_kept(three_factors, losses, depth):
    def try_out(settings):
        return [{"validation_loss": losses[settings.layers - 1]}, {"validation_loss": 9}]

    settings, found = EigenTransformer.design(EigenSettings(), three_factors, try_out)
    assert (settings.layers, found["depth"]) == (depth, losses)


def test_each_head_starts_along_its_projected_eigenvector(three_factors):
    settings, _ = EigenTransformer.design(EigenSettings(layers=2), three_factors, None)
    model, vectors = (
        EigenTransformer(settings, three_factors.inputs.first()),
        spectrum(three_factors)[1],
    )
    model.start_along(vectors.float())
    for head in range(3):
        step = torch.zeros(model.features + model.statics)
        step[1:11] = vectors[:10, head]
        direction = model.projection.weight @ step
        for attention in model.attentions:
            for linear in (attention.query, attention.key, attention.value):
                cosines = torch.cosine_similarity(linear.weight.chunk(3)[head], direction[None])
                assert cosines.abs().min() > 0.9999


def test_conformal_intervals_cover_at_every_level_of_noise():
    random = np.random.default_rng(0)
    forecast, spread = random.uniform(10, 90, 40_000), random.uniform(1, 8, 40_000)
    label = forecast + spread * random.standard_t(4, 40_000)
    interval = Interval.fit(forecast[:4000], spread[:4000], label[:4000], np.arange(4000), 0.9)
    is_covered = np.abs(label - forecast) <= interval.half_width(forecast, spread)
    for part in (spread < 3, spread > 6):
        assert is_covered[part].mean() == pytest.approx(0.9, abs=0.03)
    assert Interval.fit(forecast, spread, label, np.arange(40_000) % 8, 0.9) is None


def test_conformal_intervals_count_patients_and_not_forecasts():
    # Patient k always errs by k. 89% of 19 + 1 patients is the 18th; of the forecasts, the 17th.
    patient = np.arange(1.0, 20).repeat(100)
    zeros = np.zeros(len(patient))
    assert Interval.fit(zeros, zeros, patient, patient, 0.89).half_width(0, 0) == pytest.approx(18)


def test_forecast_metrics_and_that_whole_patients_are_resampled():
    rows = pl.DataFrame(
        {
            "subject_id": np.repeat(list("abcde"), [100, 100, 100, 50, 50]),
            "label": 10.0,
            "last_value": 14.0,
            "low": 9.0,
            "target_std": 2.0,
        }
    ).with_columns(
        prediction=pl.Series([11.0] * 300 + [7.0] * 100), high=pl.Series([12.0] * 300 + [9.5] * 100)
    )
    found = {row["metric"]: row for row in forecast_metrics(rows).to_dicts()}
    mse = reference.mean_squared_error(rows["label"], rows["prediction"])
    expected = {
        "mae": 1.5,
        "mse": mse,
        "rmse_z": math.sqrt(mse) / 2,
        "skill": 0.625,
        "coverage": 0.75,
    }
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected)
    # Resampling the 400 rows would give about 1.4 to 1.6.
    assert found["mae"]["low"] == 1 and found["mae"]["high"] > 2
    assert forecast_metrics(rows[:300])["low"].is_null().all()


def test_the_papers_experiments_are_one_setting_away(tmp_path, synthetic):
    tiny = {"epochs": 1, "most_layers": 2, "examples_per_epoch": 32, "steps": 2}
    study = small_study(
        tmp_path,
        synthetic,
        kind="kidney-forecast",
        concepts=["bun"],
        history_days=10,
        horizon_days=[90, 9000],
        models=["last_value", "smaller", "eigen_transformer"],
        settings={"eigen_transformer": tiny, "smaller": {"model": "lstm", "epochs": 1, "width": 4}},
        experiments=["ablation", "heads"],
    )
    build(study)
    folder = tmp_path / "work/tasks/m/models"
    settings = {
        p.parent.name: json.loads(p.read_text())["settings"] for p in folder.glob("*/bundle.json")
    }
    steps = [settings[name] for name in sorted(settings) if name.startswith("ablation")]
    chosen = settings["variance_90"]["heads"]
    assert [(s["heads"], s["eigenvector_start"], s["layers"] == 4) for s in steps] == [
        *[(8, False, True), (chosen, False, True), (chosen, True, True), (chosen, True, False)]
    ]
    assert settings["variance_80"]["heads"] < settings["variance_95"]["heads"]
    assert settings["heads_12"]["heads"] == 12 and settings["smaller"]["width"] == 4
    weights = summary(study, "tasks/m/models/ensemble").facts
    assert {fact.split()[-1] for fact in weights} <= {"last_value", "smaller", "eigen_transformer"}
    assert sum(weights.values()) == pytest.approx(1)

    metrics = table(study, "tasks/m/metrics").filter(metric="mae")
    assert set(metrics.filter(horizon_days=90).drop_nulls("value")["model"]) == set(settings)
    assert set(metrics.filter(horizon_days=9000)["note"]) == {
        "cannot be estimated: training has no such measurement"
    }
    sampled = table(study, "tasks/m/mc_dropout").filter(model="smaller")
    assert sampled["expected"].to_list() == [0.5, 0.8, 0.9, 0.95] and sampled["width_z"].min() > 0
