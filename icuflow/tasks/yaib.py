"""The inputs and cohort of the benchmark YAIB (arXiv 2306.05109), which `rules = "yaib"` gives."""

from typing import Any

_CONCEPTS = [
    *("heart_rate", "systolic_pressure", "diastolic_pressure", "mean_pressure", "temperature"),
    *("respiratory_rate", "spo2", "fio2", "urine", "height", "weight"),
    *("ph", "po2", "pco2", "base_excess", "bicarbonate", "lactate", "methemoglobin"),
    *("sodium", "potassium", "chloride", "calcium", "ionized_calcium", "magnesium", "phosphate"),
    *("glucose", "bun", "creatinine", "albumin", "bilirubin", "bilirubin_direct", "alt", "ast"),
    *("alkaline_phosphatase", "creatine_kinase", "ck_mb", "troponin_t", "crp"),
    *("hemoglobin", "mch", "mchc", "mcv", "platelets", "fibrinogen", "inr", "ptt"),
    *("wbc", "neutrophils", "bands", "lymphocytes"),
]
# Stays of 6 hours or more, with values in at least 4 hours of the first week and no gap of over 12.
_COHORT = """
    SELECT stay_id FROM (
        SELECT stay_id, hour - lag(hour, 1, -1) OVER (PARTITION BY stay_id ORDER BY hour) - 1 AS gap
        FROM (
            SELECT DISTINCT stays.stay_id, epoch(time - intime)::BIGINT // 3600 AS hour
            FROM events JOIN stays USING (subject_id)
            WHERE outtime >= intime + INTERVAL 6 HOUR
                AND time BETWEEN intime AND least(outtime, intime + INTERVAL 7 DAY)
                AND concept IN ('heart_rate', 'respiratory_rate', 'spo2', 'temperature')
        )
    )
    GROUP BY stay_id HAVING count(*) >= 4 AND max(gap) <= 12"""


def with_yaib_rules(settings: dict[str, Any]) -> dict[str, Any]:
    """The task's own settings hold, and its `cohort_sql` narrows the cohort further."""
    usual = {"concepts": _CONCEPTS, "unit_type": False, "stays": "all"}
    own = settings.get("cohort_sql")
    cohort = f"{_COHORT} INTERSECT SELECT stay_id FROM ({own}\n)" if own else _COHORT
    return usual | {k: v for k, v in settings.items() if k != "rules"} | {"cohort_sql": cohort}
