import json

import pytest

from icuflow.errors import UserError
from icuflow.models.jobs import Job
from tests.studies import build, small_study

SPACE = {"learning_rate": {"low": 1e-5, "high": 0.1, "log": True}, "heads": [1, 2, 3]}
TINY = {"epochs": 6, "patience": 6, "embedding_size": 4, "hidden_size": 4}


def searched(folder, synthetic, model="coi", **search):
    task = {"models": [model], "settings": {"coi": TINY}, "window_hours": 4}
    build(small_study(folder, synthetic, search={model: search}, **task), only=f"searches/{model}")
    return json.loads((folder / f"work/tasks/m/searches/{model}.json").read_text())["trials"]


def test_a_search_prunes_and_goes_on_from_where_it_was(tmp_path, synthetic, monkeypatch):
    fits, run = [], Job.run
    monkeypatch.setattr(Job, "run", lambda job: fits.append(job) or run(job))
    first = searched(tmp_path, synthetic, trials=6, space=SPACE)
    more = searched(tmp_path, synthetic, trials=14, space=SPACE)
    assert more[:6] == first and len(more) == len(fits) == 14
    assert {trial["heads"] for trial in more} == {1, 2}  # 3 does not divide the width
    assert 0 < sum(trial["pruned"] for trial in more) <= 10
    assert [trial["pruned"] for trial in more] == [len(job.record["curve"]) < 6 for job in fits]
    assert len(searched(tmp_path, synthetic, trials=14, minutes=1e-6, space=SPACE)) == 4


def test_a_small_grid_is_tried_whole_and_once(tmp_path, synthetic):
    trials = searched(tmp_path, synthetic, "logistic", space={"imbalance": ["none", "weighted"]})
    assert sorted(trial["imbalance"] for trial in trials) == ["none", "weighted"]


def test_a_search_of_a_model_that_tries_out_its_own_depth(tmp_path, synthetic):
    name, quick = "eigen_transformer", {"epochs": 1, "most_layers": 2, "examples_per_epoch": 200}
    search = {name: {"trials": 2, "space": {"dropout": [0.0, 0.1]}}}
    task = {"models": [name], "settings": {name: quick}, "search": search}
    build(small_study(tmp_path, synthetic, kind="kidney-forecast", **task), only=f"searches/{name}")
    found = json.loads((tmp_path / f"work/tasks/m/searches/{name}.json").read_text())
    assert len(found["trials"]) == 2


@pytest.mark.parametrize(
    ("model", "search", "message"),
    [
        ("logistic", {}, "no paper has a grid"),
        ("coi", {"space": {"head": [1]}}, "search.coi.space: 'head' is unknown"),
        ("coi", {"space": {"dropout": [2, 3]}}, "dropout must be from"),
        ("coi", {"space": {"dropout": {"low": 1, "high": 0}}}, "needs `low` up to `high`"),
    ],
)
def test_a_bad_search_is_refused_before_any_work(tmp_path, synthetic, model, search, message):
    with pytest.raises(UserError, match=message):
        searched(tmp_path, synthetic, model, **search)
    assert not (tmp_path / "work/sources").exists()
