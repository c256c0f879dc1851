-- One row per stay, treatment and change, from the start of the stay on. The value is the sum of all
-- that is running, zero if nothing is and the source would show it, and else empty for unknown.
-- A span ends at its end, which is known only then. A reading ends when it expires or at the next of
-- its series; for a flag, at the next that says no. A dose that is of no use still shows a drug running.
WITH statements AS (
    SELECT
        subject_id,
        shard_stays.stay_id,
        intime,
        concept,
        is_flag,
        coalesce(is_span, false) AS is_span,
        series,
        coalesce(priority, 0) AS priority,
        time,
        known_at,
        coalesce(ends_at, 'infinity') AS ends_at,
        CASE WHEN problem IS NULL THEN value END AS value
    FROM checked
    JOIN concepts USING (concept)
    LEFT JOIN shard_stays USING (subject_id)
    WHERE is_treatment AND time IS NOT NULL AND known_at IS NOT NULL
        AND (problem IS NULL OR (NOT is_flag AND problem IN ('not a number', 'out of range', 'unknown dose')))
        AND coalesce(checked.stay_id = shard_stays.stay_id, checked.stay_id IS NULL AND (known_at > outtime) IS NOT true)
),

-- A reading that was filed after a later one is out of date. Of several at once, those of the first
-- priority count, and of those the highest.
readings AS (
    SELECT * EXCLUDE (ends_at, value), max(value) AS value, max((coalesce(value, -1), ends_at))[2] AS ends_at
    FROM (
        FROM statements
        WHERE NOT is_span
        QUALIFY time = max(time) OVER (PARTITION BY subject_id, stay_id, concept, series ORDER BY known_at)
            AND priority = min(priority) OVER (PARTITION BY subject_id, stay_id, concept, series, known_at, time)
    )
    GROUP BY ALL
),

spans AS (
    SELECT * REPLACE (least(ends_at, min(known_at) FILTER (NOT is_flag OR value = 0) OVER (
        PARTITION BY subject_id, stay_id, concept, series ORDER BY known_at
        ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING
    )) AS ends_at)
    FROM readings
    UNION ALL BY NAME
    FROM statements WHERE is_span
    UNION ALL BY NAME
    SELECT subject_id, stay_id, intime, concept, is_flag, since AS time, since AS known_at,
        'infinity'::TIMESTAMP AS ends_at, 0 AS value
    FROM recording
    JOIN concepts USING (concept)
    JOIN shard_stays USING (stay_id)
),

edges AS (
    SELECT
        subject_id,
        stay_id,
        concept,
        is_flag,
        greatest(CASE WHEN sign = 1 THEN known_at ELSE ends_at END, intime) AS moment,
        max(time) FILTER (sign = 1) AS started,
        coalesce(sum(sign * value::DECIMAL(18, 8)), 0) AS amount,
        sum(sign * (value IS NULL)::INTEGER) AS unknown,
        sum(sign) AS running
    FROM spans, (VALUES (1), (-1)) AS signs (sign)
    WHERE ends_at > greatest(known_at, intime) AND isfinite(moment)
    GROUP BY subject_id, stay_id, concept, is_flag, moment
),

states AS (
    SELECT
        subject_id,
        stay_id,
        coalesce(started, moment) AS time,
        moment AS known_at,
        concept,
        CASE
            WHEN sum(amount) OVER so_far <> 0 THEN CASE WHEN is_flag THEN 1 ELSE sum(amount) OVER so_far END
            WHEN sum(unknown) OVER so_far = 0 AND sum(running) OVER so_far > 0 THEN 0
        END::DOUBLE AS value
    FROM edges
    WINDOW so_far AS (PARTITION BY subject_id, stay_id, concept ORDER BY moment ROWS UNBOUNDED PRECEDING)
)

FROM states
QUALIFY value IS DISTINCT FROM lag(value) OVER (PARTITION BY subject_id, stay_id, concept ORDER BY known_at)
