-- One row per person. Key: subject_id.
-- Dates are shifted per person, so birth_year holds on that person's own calendar.
SELECT
    subject_id,
    CASE upper(gender) WHEN 'F' THEN 'female' WHEN 'M' THEN 'male' END AS sex,
    anchor_year - anchor_age AS birth_year,
    anchor_year_group AS "group",
    NULL::TIMESTAMP AS failed_at,
    NULL::TIMESTAMP AS followed_until
FROM raw_patients
ORDER BY subject_id
