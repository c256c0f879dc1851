"""Treatments and scores on the MIMIC-IV demo, as known at each hour, against mimic-code's.

docs/scores.md explains the disagreements. Run with `-s` to see the figures.
"""

import duckdb
import pytest
from sklearn.metrics import roc_auc_score

from tests.studies import build, table, write_study

AS_KNOWN = """
    CREATE MACRO as_known(name, moments) AS TABLE
    SELECT wanted.*, value FROM query_table(moments) AS wanted
    ASOF LEFT JOIN (FROM events WHERE concept = name) AS rows
        ON rows.stay_id = wanted.stay_id AND moment >= known_at;
    CREATE VIEW hours AS SELECT *, endtime AS moment FROM ref_sofa;
    CREATE VIEW ends AS
    SELECT stay_id, TIMESTAMP '2999-01-01' AS moment FROM ref_oasis;
    CREATE VIEW arrivals AS
    SELECT stay_id, intime AS moment, admission_id FROM stays SEMI JOIN ref_oasis USING (stay_id)"""
AGREEMENTS = {
    "norepinephrine equivalent": (
        0.98,
        """SELECT avg(coalesce(abs(value - coalesce(dose, 0)) < 0.001, false)::INT) FROM (
            SELECT value, (
                SELECT max(norepinephrine_equivalent_dose)
                FROM ref_norepinephrine_equivalent_dose AS r
                WHERE r.stay_id = h.stay_id AND r.starttime <= moment AND moment < r.endtime
            ) AS dose
            FROM as_known('norepinephrine_equivalent', 'hours') AS h)""",
    ),
    "invasive ventilation": (
        0.95,
        """SELECT avg((coalesce(value, 0) = EXISTS (
            FROM ref_ventilation AS r
            WHERE r.stay_id = h.stay_id AND ventilation_status = 'InvasiveVent'
                AND moment BETWEEN r.starttime AND r.endtime)::INT)::INT)
        FROM as_known('ventilated', 'hours') AS h""",
    ),
    "exact SOFA": (
        0.85,
        "SELECT avg((coalesce(value, 0) = sofa_24hours)::INT) FROM as_known('sofa', 'hours')",
    ),
    "SOFA within a point": (
        0.92,
        """SELECT avg((abs(coalesce(value, 0) - sofa_24hours) <= 1)::INT)
        FROM as_known('sofa', 'hours')""",
    ),
    "highest KDIGO stage": (
        0.93,
        """SELECT avg((theirs = coalesce(ours, 0))::INT)
        FROM (SELECT stay_id, max(aki_stage) AS theirs FROM ref_kdigo_stages GROUP BY ALL)
        LEFT JOIN (SELECT stay_id, max(value) AS ours FROM events WHERE concept = 'aki_stage'
            GROUP BY ALL) USING (stay_id)""",
    ),
    "Sepsis-3": (
        0.80,
        """SELECT avg((value = (stay_id IN (SELECT stay_id FROM ref_sepsis3))::INT)::INT)
        FROM as_known('sepsis', 'ends')""",
    ),
    "SAPS-II": (
        0.95,
        "SELECT corr(value, sapsii) FROM as_known('saps2', 'ends') JOIN ref_sapsii USING (stay_id)",
    ),
    "OASIS": (
        0.95,
        "SELECT corr(value, oasis) FROM as_known('oasis', 'ends') JOIN ref_oasis USING (stay_id)",
    ),
}


@pytest.fixture(scope="module")
def db(tmp_path_factory, real_data):
    study = write_study(tmp_path_factory.mktemp("demo"), {"mimic-iv": real_data / "mimic-iv-demo"})
    build(study, only=("main/events",))
    db = duckdb.connect()
    for name in ("events", "stays"):
        db.register(name, table(study, f"sources/main/{name}"))
    for path in (real_data / "reference").glob("*.csv*"):
        db.read_csv(path).to_table(f"ref_{path.name.partition('.')[0]}")
    return db.execute(AS_KNOWN)


@pytest.mark.parametrize("name", AGREEMENTS)
def test_agreement_with_mimic_code(db, name):
    least, query = AGREEMENTS[name]
    [(found,)] = db.execute(query).fetchall()
    print(f"{name}: {found:.3f}")
    assert found >= least


def test_charlson_after_one_admission_is_that_admissions_index_without_age(db, real_data):
    db.read_csv(real_data / "mimic-iv-demo/hosp/admissions.csv.gz").to_table("admissions")
    pairs = db.execute("""
        SELECT value, any_value(charlson_comorbidity_index - age_score)
        FROM as_known('charlson', 'arrivals') JOIN stays USING (stay_id)
        JOIN admissions ON admissions.subject_id = stays.subject_id AND dischtime <= intime
        JOIN ref_charlson USING (hadm_id)
        GROUP BY stay_id, value HAVING count(*) = 1""").fetchall()
    assert len(pairs) > 5 and all(ours == theirs for ours, theirs in pairs)


@pytest.mark.slow
def test_apache_has_its_published_auroc_on_the_eicu_demo(tmp_path, real_data):
    sources = {"eicu": real_data / "eicu-demo"}
    study = write_study(tmp_path, sources, concepts=["heart_rate"], models=["apache"])
    build(study, only=("main/events", "main/unit_stays"))
    risks = table(study, "sources/main/events").filter(concept="apache_risk")
    units = table(study, "sources/main/unit_stays")
    outcomes = duckdb.read_csv(real_data / "eicu-demo/apachePatientResult.csv.gz")
    assert units.height and outcomes
    died, risk = zip(
        *duckdb.sql("""
            SELECT actualhospitalmortality = 'EXPIRED', value FROM risks
            JOIN units ON units.stay_id = risks.stay_id AND time = starts_at + INTERVAL 32 HOUR
            JOIN outcomes USING (patientunitstayid) WHERE apacheversion = 'IVa'""").fetchall(),
        strict=True,
    )
    assert (risks.height, len(died), sum(died)) == (1683, 1683, 139)
    assert roc_auc_score(died, risk) == pytest.approx(0.862, abs=5e-4)
