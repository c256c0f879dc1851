-- One row per ICU stay. Key: stay_id.
-- anchor_age and anchor_year_group describe the anchor year, so both move on to the stay's year.
-- The stay's real year is then known to within one; its group is the period of the middle year.
-- The outcome is the flag: a few deaths have no deathtime, and are dated at discharge.
-- Deaths after discharge are known for a year, so no `dod` means alive at day 30.
WITH dated AS (
    SELECT
        icu.*,
        person.dod,
        person.anchor_age + year(icu.intime) - person.anchor_year AS age,
        try_cast(left(person.anchor_year_group, 4) AS INTEGER) AS anchor_period,
        anchor_period + 3 * round((year(icu.intime) - person.anchor_year) / 3)::INTEGER AS shifted,
        CASE WHEN shifted IS NOT NULL
            THEN least(greatest(shifted, 2008), greatest(anchor_period, 2020))
        END AS period,
        lower(icu.first_careunit) AS unit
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
    hospital_expire_flag = 1 AS died_in_hospital,
    died_in_hospital AND discharged_at <= outtime AS died_in_unit,
    coalesce(
        CASE WHEN died_in_hospital THEN discharged_at ELSE dod END::DATE - intime::DATE <= 30,
        CASE WHEN NOT died_in_hospital THEN false END
    ) AS died_in_30_days,
    epoch(outtime - intime) / 86400 AS length_of_stay_days,
    age::DOUBLE AS age,
    CASE
        WHEN unit LIKE '%neuro%' THEN 'neuro'
        WHEN unit LIKE '%cvicu%' THEN 'cardiac_surgery'
        WHEN unit LIKE '%coronary%' THEN 'coronary'
        WHEN unit LIKE '%micu/sicu%' THEN 'mixed'
        WHEN unit LIKE '%micu%' THEN 'medical'
        WHEN unit LIKE '%sicu%' THEN 'surgical'
    END AS unit_type,
    period || ' - ' || (period + 2) AS "group"
FROM dated
LEFT JOIN raw_admissions USING (hadm_id)
ORDER BY stay_id
