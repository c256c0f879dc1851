-- One row per person. Key: subject_id.
-- Dates are shifted per person, so birth_year holds on that person's own calendar.
-- A death in hospital has a time, and any other only a date. One that is dated before the person
-- was last seen alive in hospital is a contradiction, and is left out.
WITH in_hospital AS (
    SELECT
        subject_id,
        min(coalesce(deathtime, dischtime)) FILTER (hospital_expire_flag = 1) AS died_there,
        max(dischtime) FILTER (hospital_expire_flag = 0) AS last_left_alive
    FROM raw_admissions
    GROUP BY subject_id
)

SELECT
    subject_id,
    CASE upper(gender) WHEN 'F' THEN 'female' WHEN 'M' THEN 'male' END AS sex,
    anchor_year - anchor_age AS birth_year,
    anchor_year_group AS "group",
    NULL::TIMESTAMP AS failed_at,
    NULL::TIMESTAMP AS followed_until,
    coalesce(died_there, CASE WHEN (dod::DATE < last_left_alive::DATE) IS NOT true THEN day_end(dod) END)
        AS died_at
FROM raw_patients
LEFT JOIN in_hospital USING (subject_id)
ORDER BY subject_id
