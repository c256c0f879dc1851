-- One row per person, condition and day on which it was recorded, with the last day that it counts.
WITH matches AS (
    SELECT system, code, condition, role, lasts_days
    FROM (SELECT DISTINCT system, code FROM entries)
    JOIN patterns USING (system)
    WHERE regexp_matches(code, pattern)
)

SELECT DISTINCT
    subject_id,
    condition,
    role,
    known_at::DATE AS first_day,
    least(expires_at::DATE, first_day + lasts_days::INTEGER, DATE '9999-01-01') AS last_day
FROM entries
JOIN matches USING (system, code)
WHERE known_at IS NOT NULL
ORDER BY ALL
