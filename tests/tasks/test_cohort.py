import pytest

from icuflow.errors import UserError
from tests.handmade import Eicu, Mimic
from tests.studies import build, table


def cohort(source, **task):
    study = source.study(**task)
    build(study, only="cohort")
    return table(study, "tasks/m/main/cohort")


def crowd(folder, people, reverse=False):
    mimic = Mimic(folder)
    for person in sorted(range(1, people + 1), reverse=reverse):
        period = "2020 - 2022" if person % 4 == 0 else "2011 - 2013"
        mimic.person(person, dies=90 if person % 5 == 0 else None, period=period)
    return mimic


def test_each_rule_removes_and_counts_its_own(tmp_path):
    mimic = Mimic(tmp_path)
    mimic.person(1, leaves=48)
    mimic.person(2, dies=48.01)
    mimic.person(3, flag=1)
    mimic.person(4, stay_id=900)
    mimic.stay(4, stay_id=800, year=2151)
    mimic.person(5, leaves=47.99)
    mimic.stay(5, stay_id=700, year=2151)
    mimic.person(6, age=17)
    mimic.person(7, dies=30, leaves=60)
    mimic.person(8, flag=1, end=30)
    mimic.person(9, leaves=None)
    mimic.person(10, leaves=-5)
    mimic.person(11, flag="")
    mimic.stay(12)
    assert cohort(mimic)["stay_id", "label"].rows() == [(1, 0), (2, 1), (3, 1), (900, 0)]
    attrition = table(tmp_path / "study.toml", "tasks/m/main/attrition")
    assert attrition["removed"].to_list() == [0, 2, 1, 1, 2, 2, 1, 1]
    assert attrition["remaining"].to_list() == [14, 12, 11, 10, 8, 6, 5, 4]


def test_the_split_is_stratified_and_ignores_row_order(tmp_path):
    people = cohort(crowd(tmp_path / "a", 200))
    sizes = {
        (split, label): n for split, label, n in people.group_by("split", "label").len().rows()
    }
    assert [sizes[split, 1] for split in ("train", "validation", "test")] == [28, 6, 6]
    assert [sizes[split, 0] for split in ("train", "validation", "test")] == [112, 24, 24]
    assert people.equals(cohort(crowd(tmp_path / "b", 200, reverse=True)))
    assert not people.equals(cohort(crowd(tmp_path / "c", 200), split_seed=1))


def test_new_patients_move_few_across(tmp_path):
    before, after = cohort(crowd(tmp_path / "a", 500)), cohort(crowd(tmp_path / "b", 525))
    assert (before["split"] != after["split"][:500]).sum() <= 10


def test_test_groups_are_the_whole_test_set(tmp_path):
    people = cohort(crowd(tmp_path, 200), test_groups=["2020 - 2022"])
    assert ((people["group"] == "2020 - 2022") == (people["split"] == "test")).all()
    assert (people["split"] == "validation").sum() == 26


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"min_age": 200}, r"empty.*younger than 200 \(min_age\)"),
        ({"window_hours": 300}, r"empty.*left before hour 300 \(window_hours\)"),
        ({"test_groups": ["2020-2022"]}, r"test_groups.*It has \['2011 - 2013', '2020 - 2022'\]"),
        ({"test_groups": ["2011 - 2013", "2020 - 2022"]}, "test_groups.*nobody to train on"),
    ],
)
def test_an_emptied_cohort_names_the_rule(tmp_path, task, message):
    with pytest.raises(UserError, match=message):
        cohort(crowd(tmp_path, 8), **task)


def test_three_patients_are_too_few_to_train_on(tmp_path):
    mimic = crowd(tmp_path, 3)
    for person in (1, 2, 3):
        mimic.chart(person, 1, 220045, 80)
    with pytest.raises(UserError, match=r"cannot be estimated: all 2 training patients"):
        build(mimic.study(models=["logistic"]))


def test_a_repeated_key_is_refused_before_it_is_published(tmp_path):
    mimic = crowd(tmp_path, 8)
    before = cohort(mimic)
    stays = table(tmp_path / "study.toml", "sources/main/stays")
    mimic.stay(1)
    with pytest.raises(UserError, match=r"key_is_unique.*icustays.*repeated stay_id"):
        cohort(mimic)
    assert table(tmp_path / "study.toml", "sources/main/stays").equals(stays)
    assert table(tmp_path / "study.toml", "tasks/m/main/cohort").equals(before)


def test_the_papers_cohort_keeps_every_first_stay(tmp_path):
    mimic = Mimic(tmp_path)
    mimic.person(1, leaves=10)
    mimic.person(2, dies=30, leaves=31)
    mimic.person(3, leaves=None)
    mimic.stay(3, stay_id=9, year=2151)
    people = cohort(mimic, cohort="coi-paper", concepts="coi-paper")
    assert people["stay_id", "label"].rows() == [(1, 0), (2, 1), (3, 0)]
    assert people["unit_type"].is_null().all()
    assert cohort(mimic, min_stay_hours=12)["stay_id"].to_list() == [2]


@pytest.mark.parametrize(
    ("outcome", "labels"),
    [("hospital", [0, 1, 1, 1, 0, 0]), ("icu", [0, 1, 0, 0, 0, 0]), ("30-day", [0, 1, 1, 0, 1, 0])],
)
def test_outcomes(tmp_path, outcome, labels):
    mimic = Mimic(tmp_path)
    for person, dies in enumerate([None, 90, 150, 31 * 24, None, None], start=1):
        mimic.person(person, dies=dies)
    # Admission is on the first of March.
    mimic.rows["patients"][4]["dod"], mimic.rows["patients"][5]["dod"] = "2150-03-31", "2150-04-01"
    assert cohort(mimic, outcome=outcome)["label"].to_list() == labels


def test_an_outcome_that_a_source_lacks_is_refused(tmp_path):
    with pytest.raises(UserError, match="eICU does not record '30-day'"):
        cohort(Eicu(tmp_path), outcome="30-day")


def test_own_sql_chooses_among_all_stays_and_may_use_any_common_table(tmp_path):
    mimic = crowd(tmp_path, 4)
    mimic.stay(1, stay_id=9, year=2151)
    for person, rate in [(1, 150), (2, 70), (4, 150)]:
        mimic.chart(person, 60, 220045, rate)
    label = """SELECT s.stay_id, max(value) > 120 AS label
        FROM stays s JOIN Events USING (subject_id) WHERE concept = 'heart_rate' GROUP BY 1;"""
    people = cohort(mimic, cohort_sql="FROM stays WHERE stay_id NOT IN (1, 4)", label_sql=label)
    assert people["stay_id", "label"].rows() == [(2, 0), (9, 1)]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"cohort_sql": "SELECT stay FROM stays"}, 'cohort_sql: Binder Error.*"stay"'),
        ({"cohort_sql": "SELECT subject_id FROM stays"}, "cohort_sql: .*stay_id"),
        ({"cohort_sql": "FROM stays; FROM stays"}, "must be one SELECT"),
        ({"cohort_sql": "FROM 'RAW/icustays.csv'"}, "only the common tables"),
        ({"label_sql": "SELECT stay_id, age AS label FROM stays"}, "true, false or NULL"),
        ({"bin_hours": 5}, "bin_hours must divide window_hours"),
    ],
)
def test_mistakes_in_own_rules_are_named(tmp_path, task, message):
    task = {
        k: v.replace("RAW", str(tmp_path / "raw")) if "sql" in k else v for k, v in task.items()
    }
    with pytest.raises(UserError, match=message):
        cohort(crowd(tmp_path, 4), **task)


@pytest.mark.parametrize(
    ("width", "rows"), [(12, [(0, 70), (36, 90)]), (0.5, [(0, 60), (11.5, 80), (47.5, 90)])]
)
def test_bins_are_named_by_their_first_hour(tmp_path, width, rows):
    mimic = crowd(tmp_path, 1)
    for hours, rate in [(0, 60), (11.99, 80), (48, 90)]:
        mimic.chart(1, hours, 220045, rate)
    build(study := mimic.study(bin_hours=width), only="main/hourly")
    hourly = table(study, "tasks/m/main/hourly")
    assert hourly.height == 48 / width and hourly["hour", "heart_rate"].drop_nulls().rows() == rows
