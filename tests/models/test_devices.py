"""Most of these need a GPU. The file also runs on a bare GPU host."""

import copy
import itertools
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

from benchmarks import tensors
from icuflow.errors import UserError
from icuflow.models import catalog, devices, trainer, workers
from icuflow.models.contract import Fit
from icuflow.models.jobs import Job

NETWORKS = [
    catalog.Entry(family, name)
    for family in ("classifiers", "forecasters")
    for name in catalog.names(family)
    if name not in {"arima", "last_value", "lightgbm", "logistic"}
]
CHIRP, COI = (catalog.Entry("classifiers", name) for name in ("chirp", "coi"))
EIGEN = catalog.Entry("forecasters", "eigen_transformer")
every_network = pytest.mark.parametrize("entry", NETWORKS, ids=lambda e: f"{e.family}/{e.name}")
on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
GPU = torch.device("cuda")


@pytest.fixture(autouse=True)
def full_precision():
    """By default cuDNN rounds to TF32, which would hide a small fault."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def untrained(entry, rows=200, **changes):
    """With nothing random but the order of the batches, unless `changes` say so."""
    torch.manual_seed(0)
    kind = entry.load()
    examples = tensors.of_representation(kind.representation, rows)
    given = {"epochs": 3, "batch_size": 48, "dropout": 0.0, "schedule": "cosine", "warmup_steps": 4}
    given |= {"input_dropout": 0.0} if entry.family == "classifiers" else {}
    settings, _ = kind.design(
        kind.Settings(**given | changes), examples, lambda _: [{"validation_loss": 1.0}]
    )
    return kind(settings, examples.first()), examples


def losses(curve):
    return [row[name] for row in curve for name in ("train_loss", "validation_loss")]


def test_a_gpu_that_is_there_but_unusable_is_an_error(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nand more")

    devices._require_usable_gpu.cache_clear()
    monkeypatch.setattr(torch, "ones", no_kernel)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(UserError, match=r'no kernel image is available Install .* device = "cpu"'):
        devices.chosen_device("auto")
    assert devices.chosen_device("cpu").type == "cpu"
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert devices.chosen_device("auto").type == "cpu"
    with pytest.raises(UserError, match="cannot use a GPU"):
        devices.chosen_device("cuda")


@on_gpu
@every_network
def test_a_network_trains_and_scores_on_a_gpu_as_on_the_cpu(entry):
    here, examples = untrained(entry)
    there = copy.deepcopy(here)
    expected = here.fit(examples, examples, Fit(0))
    assert losses(there.fit(examples, examples, Fit(0, device=GPU))) == pytest.approx(
        losses(expected), rel=2e-3
    )
    assert there.device.type == "cuda"
    many = tensors.of_representation(entry.representation, 1100).inputs
    here.restore(there.state())
    torch.testing.assert_close(there.predict(many), here.predict(many), atol=1e-4, rtol=1e-4)


@on_gpu
@pytest.mark.parametrize(
    ("entry", "changes"),
    [(CHIRP, changes) for changes in CHIRP.variants("ablation", {}).values()]
    + [(COI, {"imbalance": "weighted"}), (COI, {"imbalance": "tsmote"})],
)
def test_variants_train_on_a_gpu_as_on_the_cpu(entry, changes):
    here, examples = untrained(entry, **changes)
    found = copy.deepcopy(here).fit(examples, examples, Fit(0, device=GPU))
    assert losses(found) == pytest.approx(losses(here.fit(examples, examples, Fit(0))), rel=2e-3)


@on_gpu
@pytest.mark.parametrize("entry", [CHIRP, COI, EIGEN])
def test_data_too_large_for_the_gpu_give_the_same_fit(entry, monkeypatch):
    network, examples = untrained(entry, dropout=0.2)
    expected = copy.deepcopy(network).fit(examples, examples, Fit(0, device=GPU))
    monkeypatch.setattr(trainer, "_SHARE_FOR_DATA", 0)
    found = network.fit(examples, examples, Fit(0, device=GPU))
    assert losses(found) == pytest.approx(losses(expected), rel=1e-3)


@on_gpu
@pytest.mark.parametrize("devices", list(itertools.product(["cpu", "cuda"], ["cpu", "cuda"]))[1:])
def test_a_fit_resumes_on_another_device(devices, tmp_path):
    network, examples = untrained(COI)
    expected = copy.deepcopy(network).fit(examples, examples, Fit(0))
    first, second = (Fit(0, tmp_path / "checkpoint", device=torch.device(d)) for d in devices)
    copy.deepcopy(network).fit(examples, examples, replace(first, is_hopeless=bool))
    assert losses(network.fit(examples, examples, second)) == pytest.approx(
        losses(expected), rel=2e-3
    )


def jobs_of(entry, folder, **changes):
    network, examples = untrained(entry, dropout=0.3, **changes)
    folder.mkdir()
    fold = (torch.arange(len(examples)) < 160).to(torch.int8)
    torch.save({**vars(examples.inputs), "label": examples.label, "fold": fold}, folder / "t.pt")
    settings = asdict(network.settings)
    return [
        Job(entry, settings, folder / "t.pt", seed, 0, folder / f"{seed}.npz", 1, "auto")
        for seed in range(6)
    ]


@on_gpu
@pytest.mark.parametrize("entry", [CHIRP, COI, EIGEN])
def test_fits_on_all_gpus_equal_fits_alone(entry, tmp_path):
    shared, alone = (jobs_of(entry, tmp_path / name) for name in ("shared", "alone"))
    workers.run_on_gpus(shared, lambda: None)
    workers.run_here(alone, lambda: None)
    found, expected = ([losses(job.record["curve"]) for job in jobs] for jobs in (shared, alone))
    np.testing.assert_allclose(found, expected, rtol=1e-3)
    assert all(job.record["device"].startswith("cuda") for job in shared)


@on_gpu
def test_explanations_on_a_gpu_are_those_on_the_cpu():
    from icuflow.models.explanations import influence, observations

    def explain(entry, device):
        network, examples = untrained(entry, rows=8)
        fits, inputs = [network.to(device)], examples.inputs
        if entry is CHIRP:
            sizes = observations.attributions(fits, inputs)
            return sizes, observations.deletion_tests(fits, inputs, inputs.edge_features[:, 1])[0]
        found = influence.Influence.of(fits, inputs)
        return found.contributions, influence.deletion_tests(fits, inputs, found)[0]

    for entry in (CHIRP, COI):
        (here, expected), (there, found) = (explain(entry, device) for device in ("cpu", GPU))
        torch.testing.assert_close(there, here, atol=1e-4, rtol=1e-3)
        assert found["highest"] == pytest.approx(expected["highest"], abs=1e-4)
