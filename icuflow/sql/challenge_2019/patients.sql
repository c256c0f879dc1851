-- One row per record, since the Challenge does not link a person's stays. Key: subject_id.
SELECT
    recordid AS subject_id,
    CASE max(value) FILTER (parameter = 'Gender') WHEN 0 THEN 'female' WHEN 1 THEN 'male' END AS sex,
    NULL::BIGINT AS birth_year,
    min(set_name) AS "group",
    NULL::TIMESTAMP AS failed_at,
    NULL::TIMESTAMP AS followed_until,
    NULL::TIMESTAMP AS died_at
FROM raw_records
GROUP BY recordid
ORDER BY recordid
