import json

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import icuflow
from icuflow.pipeline.features.hourly import carry_forward
from icuflow.pipeline.features.imputation import Imputer
from icuflow.pipeline.features.scaling import Scaler, fit_variable
from icuflow.workflow.plan import Plan
from tests.handmade import CREATININE, HEART_RATE, Mimic
from tests.studies import build, edit_raw, small_study, table


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Stay 1 is the only one to train on; 2 and 3 are the test set, and 3 has no values."""
    mimic = Mimic(tmp_path_factory.mktemp("features"))
    mimic.person(1)
    mimic.person(2, period="2020 - 2022", dies=99)
    mimic.person(3, period="2020 - 2022")
    for hours, rate in [(1, 60), (2.5, 60), (12, 100), (36, 100)]:
        mimic.chart(1, hours, HEART_RATE, rate)
    mimic.lab(1, 24, CREATININE, 1.0)
    mimic.output(1, 0, 226559, 0)
    mimic.output(1, 1, 226559, 0)
    mimic.output(1, 3, 226559, 400)
    mimic.chart(2, 3, HEART_RATE, 250)
    mimic.lab(2, 3, 50813, 4.0)
    path = mimic.study(
        test_groups=["2020 - 2022"], concepts=["creatinine", "heart_rate", "lactate", "urine"]
    )
    build(path, until="features")
    return path


def test_hourly_tensors_by_hand(study):
    hourly = icuflow.load_hourly(study)
    assert hourly.variables == ["creatinine", "heart_rate", "urine"]
    assert hourly.values.shape == (3, 48, 3) and hourly.label.tolist() == [0, 1, 0]
    rate, urine = hourly.values[..., 1], hourly.values[..., 2]
    assert rate[0].tolist() == [0] + [-1] * 11 + [1] * 36  # mean 80, deviation 20
    assert rate[1].tolist() == pytest.approx([0] * 3 + [1 + np.arcsinh(150 / 20)] * 45)
    assert urine[0, :6].tolist() == [-1, -1, 1, 1, 1, 1]  # spread over two hours, then carried
    assert hourly.mask[0, :, 1].nonzero().flatten().tolist() == [1, 2, 12, 36]
    assert hourly.since_seen[0, :5, 1].tolist() == [1, 0, 0, 1, 2]


@pytest.mark.parametrize("extremes", ["compress", "clip"])
def test_a_rare_flag_survives_scaling_and_extremes_keep_their_order_unless_clipped(extremes):
    def scaler(values):
        return Scaler(**{key: np.array([x]) for key, x in fit_variable(values, extremes).items()})

    off, on = scaler(np.r_[np.zeros(999), 1]).apply(np.array([0.0, 1]))
    assert on - off == pytest.approx(4)
    pressures, systolic = np.array([40.0, 60, 74, 120]), scaler(np.linspace(80, 160, 101))
    scores = systolic.apply(pressures)
    assert len(set(scores)) == (4 if extremes == "compress" else 2) and (np.diff(scores) >= 0).all()
    expected = pressures if extremes == "compress" else [80.8, 80.8, 80.8, 120]
    assert systolic.restore(scores) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("task", "rule"),
    [
        ({}, "compress"),
        ({"settings": {"coi": {"preset": "paper"}}}, "clip"),
        ({"cohort": "coi-paper"}, "clip"),
        ({"cohort": "coi-paper", "extremes": "compress"}, "compress"),
    ],
)
def test_the_papers_presets_keep_their_winsorising(tmp_path, task, rule):
    steps = Plan.load(Mimic(tmp_path).study(**task)).steps
    assert [step.call.settings["extremes"] for step in steps if step.name.endswith("scaling")] == [
        rule
    ]


def test_nothing_carries_over_from_the_stay_before(study):
    last = icuflow.load_hourly(study, split="test")
    assert last.stay_id.tolist() == [2, 3]
    assert not last.mask[1].any() and not last.values[1, :, 1].any()
    assert last.since_seen[1, :, 1].tolist() == list(range(1, 49))


def test_graphs_by_hand_through_pygs_loader(study):
    from torch_geometric.loader import DataLoader

    graphs = icuflow.load_graphs(study)
    first = graphs[0]
    assert first.validate() and len(graphs) == 3
    assert [graphs.variables[i] for i in first["vital"].variable] == ["heart_rate", "urine"]
    assert first["vital"].x[0].tolist() == pytest.approx([1, 0, 1, -1, 1, np.log(5)])
    edges = first["vital", "measured_at", "visit"]
    assert edges.edge_index.tolist() == [[0] * 4 + [1] * 4, [0] * 8]
    expected = torch.tensor([[1 / 48, -1], [2.5 / 48, -1], [0.25, 1], [0.75, 1]])
    torch.testing.assert_close(edges.edge_attr[:4], expected)
    assert torch.equal(
        first["visit", "rev_measured_at", "vital"].edge_index, edges.edge_index.flip(0)
    )

    [batch] = DataLoader(graphs, batch_size=3)
    assert batch.y.tolist() == [0, 1, 0] and batch.stay_id.tolist() == [1, 2, 3]
    assert batch["vital"].batch.tolist() == [0, 0, 1] and batch["visit"].num_nodes == 3
    node = table(study, "tasks/m/main/graphs").row(1, named=True)
    assert (node["concept"], node["mean"], node["values"]) == ("heart_rate", 80, [60, 60, 100, 100])


def test_summary_features_by_hand(study):
    saved = torch.load(study.parent / "work/tasks/m/main/summary.pt", weights_only=True)
    first, _, empty = (
        dict(zip(saved["variables"], row, strict=True)) for row in saved["features"].tolist()
    )
    slope = np.polyfit([1, 2.5, 12, 36], [60, 60, 100, 100], 1)[0]
    assert first["heart_rate_slope"] == pytest.approx(slope)
    assert first["heart_rate_first_half"] == pytest.approx(220 / 3)
    assert (first["heart_rate_change"], first["urine_first_half"]) == (40, 100)
    assert empty["heart_rate_count"] == 0 and np.isnan(empty["heart_rate_mean"])


@settings(max_examples=50, derandomize=True, deadline=None)
@given(
    arrays(float, array_shapes(min_dims=3, max_dims=3), elements=st.sampled_from([np.nan, 1, 2]))
)
def test_carrying_forward_equals_a_plain_loop(values):
    carried, since = carry_forward(values)
    for stay, hour, variable in np.ndindex(values.shape):
        seen = [h for h in range(hour + 1) if not np.isnan(values[stay, h, variable])]
        expected = values[stay, seen[-1], variable] if seen else np.nan
        np.testing.assert_equal(carried[stay, hour, variable], expected)
        assert since[stay, hour, variable] == hour - (seen[-1] if seen else -1)


def test_only_training_patients_shape_the_preprocessing_and_the_weights(tmp_path, synthetic):
    study = small_study(tmp_path, synthetic, models=["lightgbm"])
    build(study)
    fitted = list((tmp_path / "work/tasks/m/models/lightgbm").glob("[bs]*"))
    fitted.append(tmp_path / "work/tasks/m/preprocessing/imputer.json")
    before = [path.read_bytes() for path in fitted]
    assert json.loads(before[-1])["rounds"] and len(fitted) == 4
    tested = table(study, "tasks/m/main/cohort").filter(split="test")["subject_id"].cast(str)
    is_tested = pl.col("subject_id").is_in(tested.implode())
    changed = pl.when(is_tested).then(pl.lit("21")).otherwise("valuenum")
    for name in ("icu/chartevents", "hosp/labevents"):
        edit_raw(
            tmp_path / f"mimic/{name}.csv.gz", lambda rows: rows.with_columns(valuenum=changed)
        )
    assert "tasks/m/preprocessing/imputer" in build(study)
    assert [path.read_bytes() for path in fitted] == before


def test_stale_tensors_are_not_served(tmp_path, synthetic):
    study = small_study(tmp_path, synthetic)
    build(study, only="main/graphs")
    small_study(tmp_path, synthetic, window_hours=24)
    with pytest.raises(icuflow.UserError, match="out of date"):
        icuflow.load_graphs(study)


@pytest.fixture(scope="module")
def imputation():
    """Columns that share one factor. In training, column 0 is complete and column 5 empty."""
    random = np.random.default_rng(0)
    truth = (0.9 * random.normal(size=(4000, 1)) + 0.44 * random.normal(size=(4000, 6))).astype(
        "f4"
    )
    rows = np.where(random.random(truth.shape) < 0.3, np.nan, truth)
    rows[:3000, 0], rows[:3000, 5] = truth[:3000, 0], np.nan
    return Imputer.fit(rows[:3000], targets=range(6)), rows[3000:], truth[3000:]


@pytest.mark.parametrize("column", [0, 1])
def test_imputation_beats_mean_fill_on_hidden_values(imputation, column):
    imputer, rows, truth = imputation
    filled, hidden = imputer.transform(rows), np.isnan(rows[:, column])
    error = np.sqrt(np.mean((filled - truth)[hidden, column] ** 2))
    assert error < 0.7 * truth[hidden, column].std()
    assert np.isfinite(filled).all() and (filled == rows)[~np.isnan(rows)].all()


def test_a_rows_imputation_depends_on_neither_its_batch_nor_a_reload(imputation, tmp_path):
    imputer, rows, _ = imputation
    imputer.save(tmp_path / "imputer.json")
    reloaded, together = Imputer.load(tmp_path / "imputer.json"), imputer.transform(rows)
    assert (np.vstack([reloaded.transform(row[None]) for row in rows[:40]]) == together[:40]).all()
    assert (reloaded.transform(rows[::-1].repeat(2, axis=0))[::-2] == together).all()


def test_tensors_are_the_same_whatever_the_size_of_the_parts(tmp_path, synthetic, monkeypatch):
    concepts, found = ["heart_rate", "urine", "norepinephrine", "sofa"], []
    for rows in (10**9, 1500):
        monkeypatch.setattr("icuflow.pipeline.features.series._ROWS_AT_ONCE", rows)
        study = small_study(tmp_path / str(rows), synthetic, concepts=concepts)
        build(study, only=("main/graphs", "main/summary"))
        files = [study.parent / f"work/tasks/m/main/{name}.pt" for name in ("graphs", "summary")]
        tensors = [x for file in files for x in torch.load(file).values() if torch.is_tensor(x)]
        found.append((tensors, table(study, "tasks/m/main/graphs")))
    torch.testing.assert_close(found[0][0], found[1][0], rtol=0, atol=0, equal_nan=True)
    assert found[0][1].equals(found[1][1])
