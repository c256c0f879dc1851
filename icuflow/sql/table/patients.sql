-- One row per person. Key: subject_id. The age is that at the start of their first stay.
-- For one who died without kidney failure, follow-up ends at their death.
SELECT
    subject_id,
    sex,
    year(stays.intime) - try_cast(floor(stays.age) AS SMALLINT)::BIGINT AS birth_year,
    stays."group",
    CASE WHEN kidney_failure THEN follow_up END AS failed_at,
    CASE WHEN kidney_failure IS NOT NULL THEN follow_up END AS followed_until,
    CASE WHEN died AND NOT kidney_failure THEN follow_up END AS died_at
FROM raw_patients
JOIN stays USING (subject_id, stay_id)
QUALIFY row_number() OVER (PARTITION BY subject_id ORDER BY stays.intime) = 1
ORDER BY subject_id
