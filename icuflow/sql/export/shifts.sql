-- For a source with no birth years, one row per hospital stay: by how many seconds to move its times, and a
-- birth, so that other tools find the right age. Its nominal stays lie ten years apart.
WITH admissions AS (
    SELECT
        subject_id,
        min(intime) AS starts_at,
        greatest(max(discharged_at), max(outtime), min(intime)) - min(intime) + INTERVAL 30 DAY AS takes,
        min(age)::INTEGER AS age
    FROM stays
    SEMI JOIN (FROM patients WHERE birth_year IS NULL) USING (subject_id)
    WHERE intime IS NOT NULL AND (admission_id <> stay_id OR age IS NOT NULL)
    GROUP BY subject_id, admission_id
)

SELECT
    subject_id,
    CASE WHEN row_number() OVER earlier > 1 THEN starts_at - INTERVAL 2 YEAR ELSE TIMESTAMP '0001-01-01' END
        AS since,
    first(starts_at) OVER earlier - to_years(first(age) OVER earlier) AS born_at,
    epoch(first(starts_at) OVER earlier
        + to_years(coalesce(max(age) OVER earlier - first(age) OVER earlier, 0))
        + to_seconds(sum(epoch(takes)) OVER earlier - epoch(takes))
        - starts_at)::BIGINT AS shift
FROM admissions
WINDOW earlier AS (PARTITION BY subject_id ORDER BY starts_at)
