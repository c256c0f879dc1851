-- One row per origin, target and horizon that has a real measurement within a quarter of the horizon:
-- the last one of the nearest day, or of the earlier day in a tie. Key: those three.
WITH measured AS (
    SELECT subject_id, concept AS target, time::DATE AS day, max((time, value))[2] AS value
    FROM events
    WHERE concept IN (SELECT unnest($targets)) AND replaced_at IS NULL
    GROUP BY ALL
),

wanted AS (
    SELECT subject_id, record, day_of_record, target, horizon_days, origin + horizon_days::INTEGER AS due
    FROM candidates, unnest($targets) AS t (target), unnest($horizon_days) AS h (horizon_days)
    WHERE COLUMNS('^fails_') IS NOT true
),

nearest AS (
    SELECT
        wanted.*,
        coalesce(due - earlier.day <= later.day - due, later.day IS NULL) AS is_earlier,
        CASE WHEN is_earlier THEN earlier.day ELSE later.day END AS measured_on,
        CASE WHEN is_earlier THEN earlier.value ELSE later.value END AS label
    FROM wanted
    ASOF LEFT JOIN measured AS earlier
        ON wanted.subject_id = earlier.subject_id AND wanted.target = earlier.target
        AND due >= earlier.day
    ASOF LEFT JOIN measured AS later
        ON wanted.subject_id = later.subject_id AND wanted.target = later.target AND due <= later.day
)

SELECT record, day_of_record, target, horizon_days::BIGINT AS horizon_days, measured_on, label
FROM nearest
WHERE 4 * abs(measured_on - due) <= horizon_days
ORDER BY ALL
