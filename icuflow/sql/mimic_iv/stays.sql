-- One row per ICU stay. Key: stay_id.
-- anchor_age and anchor_year_group describe the anchor year, so both move on to the stay's year.
-- The stay's real year is then known to within one; its group is the period of the middle year.
-- The outcome is the flag: a few deaths have no deathtime, and are dated at discharge.
-- Deaths after discharge are known for a year, so no `dod` means alive at day 30.
-- A death that is dated before a live discharge is a contradiction, and the outcomes that it bears
-- on are unknown.
WITH dated AS (
    SELECT
        icu.*,
        person.dod,
        person.anchor_age + year(icu.intime) - person.anchor_year AS age,
        try_cast(left(person.anchor_year_group, 4) AS INTEGER) AS anchor_period,
        anchor_period + 3 * round((year(icu.intime) - person.anchor_year) / 3)::INTEGER AS shifted,
        CASE WHEN shifted IS NOT NULL
            THEN least(greatest(shifted, 2008), greatest(anchor_period, 2020))
        END AS period
    FROM raw_icustays AS icu
    LEFT JOIN raw_patients AS person USING (subject_id)
)

SELECT
    dated.subject_id,
    stay_id,
    hadm_id AS admission_id,
    intime,
    outtime,
    CASE hospital_expire_flag WHEN 1 THEN coalesce(deathtime, dischtime) ELSE dischtime END
        AS discharged_at,
    CASE
        WHEN hospital_expire_flag = 1 THEN true
        WHEN deathtime <= dischtime OR dod::DATE BETWEEN intime::DATE AND dischtime::DATE - 1 THEN NULL
        WHEN hospital_expire_flag = 0 THEN false
    END AS died_in_hospital,
    died_in_hospital AND discharged_at <= outtime AS died_in_unit,
    CASE
        WHEN died_in_hospital THEN discharged_at::DATE - intime::DATE <= 30
        WHEN died_in_hospital IS NULL OR dod::DATE < coalesce(dischtime, intime)::DATE THEN NULL
        ELSE coalesce(dod::DATE - intime::DATE <= 30, false)
    END AS died_in_30_days,
    epoch(outtime - intime) / 86400 AS length_of_stay_days,
    age::DOUBLE AS age,
    unit_type_of(first_careunit) AS unit_type,
    period || ' - ' || (period + 2) AS "group"
FROM dated
LEFT JOIN raw_admissions USING (hadm_id)
ORDER BY stay_id
