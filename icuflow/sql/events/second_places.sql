-- The rows of `checked`, where a source keeps a concept in several places. In each hour of a stay,
-- only the first place that has a valid value counts, so that no measurement counts twice.
-- A later place's value is known when its hour ends, since only then is the first seen to have none.
WITH placed AS (
    SELECT checked.*, floor(epoch(time - intime) / 3600)::BIGINT AS hour, intime
    FROM checked
    LEFT JOIN stays USING (stay_id)
),

places AS (
    SELECT stay_id, concept, hour, coalesce(priority, 0) AS place, min(known_at) AS first_known
    FROM placed
    WHERE problem IS NULL AND concept IN (SELECT concept FROM items WHERE priority > 0)
    GROUP BY ALL
),

overtaken AS (
    SELECT
        stay_id,
        concept,
        hour,
        place AS priority,
        min(first_known) OVER (
            PARTITION BY stay_id, concept, hour ORDER BY place ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW
        ) AS overtaken_at
    FROM places
    QUALIFY place > 0 AND overtaken_at IS NOT NULL
),

timed AS (
    SELECT
        *,
        CASE WHEN priority > 0 AND known_at IS NOT NULL
            THEN greatest(known_at, intime + to_hours(hour + 1))
            ELSE known_at
        END AS settled_at
    FROM placed
    LEFT JOIN overtaken USING (stay_id, concept, hour, priority)
)

SELECT
    origin,
    subject_id,
    stay_id,
    time,
    settled_at AS known_at,
    least(replaced_at, overtaken_at) AS replaced_at,
    concept,
    value,
    coalesce(problem, CASE WHEN overtaken_at <= settled_at THEN 'also recorded elsewhere' END) AS problem,
    readings,
    priority,
    ends_at,
    is_span,
    series
FROM timed
