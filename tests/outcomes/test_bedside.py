"""Bedside scores beside the models."""

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from icuflow.errors import UserError
from icuflow.files import read_json
from tests.clinic import ARRIVAL, clinic, clinic_study, save
from tests.studies import build, small_study, table


@pytest.fixture
def scores(tmp_path):
    """SOFA follows death and two in three have it. NEWS2 is noise."""
    events, people = clinic(people=600)
    id = pl.col("subject_id")
    given = people.select(
        id,
        time=ARRIVAL,
        sofa=pl.when(id % 3 > 0).then(id % 7 + 4 * pl.col("died")),
        news2=id % 5,
    )
    long = given.unpivot(index=["subject_id", "time"], variable_name="concept").drop_nulls()
    save(tmp_path / "data", pl.concat([events, long], how="vertical_relaxed"), people)
    return given


def test_by_default_the_report_shows_the_best_score_paired_on_those_who_have_it(tmp_path, scores):
    study = clinic_study(tmp_path, concepts=["lactate"])
    build(study)
    ours = table(study, "tasks/m/predictions").filter(split="test")
    assert set(ours["model"]) == {"logistic"}
    both = ours.with_columns(pl.col("subject_id").cast(int)).join(scores, on="subject_id")
    both = both.drop_nulls("sofa")
    gap = roc_auc_score(both["label"], both["sofa"]) - roc_auc_score(
        both["label"], both["prediction"]
    )
    differences = table(study, "tasks/m/evaluation/differences").filter(other="logistic")
    [found] = differences.filter(metric="auroc").to_dicts()
    assert both.height < ours.height
    assert (found["model"], found["value"]) == ("sofa", pytest.approx(gap))
    page = (tmp_path / "work/tasks/m/report.html").read_text()
    assert "sofa, the best of those on the validation patients" in page
    assert set(table(study, "tasks/m/evaluation/bedside.metrics")["model"]) == {"sofa"}


def test_named_scores_are_calibrated_and_stay_out_of_the_ensemble(tmp_path, scores):
    study = clinic_study(tmp_path, models=["logistic", "lightgbm", "sofa", "news2"])
    build(study)
    metrics = table(study, "tasks/m/metrics").filter(split="test", metric="auroc")
    assert set(metrics["model"]) == {"logistic", "lightgbm", "ensemble", "sofa", "news2"}
    bundle = read_json(tmp_path / "work/tasks/m/models/ensemble/bundle.json")
    assert bundle["members"] == ["lightgbm", "logistic"]
    sofa = table(study, "tasks/m/predictions").filter(model="sofa")
    assert sofa["prediction"].mean() == pytest.approx(sofa["label"].mean(), abs=0.06)


def test_a_score_can_be_the_only_model(tmp_path, scores):
    build(clinic_study(tmp_path, models=["sofa"]))
    assert "sofa" in (tmp_path / "work/tasks/m/report.html").read_text()


def test_a_score_that_the_source_lacks_or_that_comes_too_late_is_an_error(tmp_path, synthetic):
    with pytest.raises(UserError, match="has no apache"):
        build(small_study(tmp_path, synthetic, models=["apache"]))
    with pytest.raises(UserError, match="have saps2 by the prediction time"):
        build(small_study(tmp_path, synthetic, models=["saps2"], window_hours=12))
