-- One row per person with a code that is read. Key: subject_id. The group is the dataset's split.
SELECT
    subject_id,
    min(role) FILTER (role IN ('female', 'male')) AS sex,
    year(min(time) FILTER (role = 'birth')) AS birth_year,
    min(split) AS "group",
    NULL::TIMESTAMP AS failed_at,
    NULL::TIMESTAMP AS followed_until,
    min(CASE WHEN time = time::DATE THEN day_end(time) ELSE time END) FILTER (role = 'death') AS died_at
FROM (FROM raw_marks UNION ALL BY NAME SELECT DISTINCT subject_id FROM raw_events)
GROUP BY subject_id
ORDER BY subject_id
