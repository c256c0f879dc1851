-- One row per person. Key: subject_id. The age is that at the start of the stay.
SELECT
    subject_id,
    sex,
    year(stays.intime) - try_cast(floor(stays.age) AS SMALLINT)::BIGINT AS birth_year,
    stays."group",
    CASE WHEN kidney_failure THEN follow_up END AS failed_at,
    CASE WHEN kidney_failure IS NOT NULL THEN follow_up END AS followed_until
FROM raw_patients
JOIN stays USING (subject_id)
ORDER BY subject_id
