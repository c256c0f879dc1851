-- One row per value that was measured in an example's window, or in the look-back before it, and known
-- when the window ended. Every representation is made from this table, so this is where the future
-- is shut out. An event filed under a later stay is left out: its presence would reveal a readmission.
-- A bare date is taken for its midnight, but one of the day of admission is never too early.
WITH known AS (
    SELECT
        example_id,
        events.concept,
        list_contains($summed::TEXT[], events.concept) AS is_volume,
        epoch(CASE WHEN is_volume AND known_at = day_end(time) THEN known_at ELSE time END - window_start)
            / 3600 AS hours,
        events.value
    FROM events
    JOIN examples USING (subject_id)
    LEFT JOIN stays AS filed ON filed.stay_id = events.stay_id
    WHERE time <= predicted_at
        AND CASE WHEN time = window_start::DATE AND known_at >= window_start THEN known_at ELSE time END
            >= window_start - to_seconds(3600 * $look_back_hours)
        AND was_known(known_at, replaced_at, predicted_at)
        AND (events.stay_id IS NULL OR events.stay_id = examples.stay_id OR filed.intime < window_start)
        AND events.concept IN (SELECT unnest($concepts))
        AND events.concept NOT IN (SELECT unnest($states::TEXT[]))
),

-- A state has its value at the window's start and each later change, at the time that it became known.
-- An empty value says that it became unknown.
changes AS (
    SELECT
        example_id,
        concept,
        epoch(greatest(known_at, window_start) - window_start) / 3600 AS hours,
        value
    FROM events
    JOIN examples USING (subject_id)
    WHERE concept IN (SELECT unnest(list_intersect($concepts::TEXT[], $states::TEXT[])))
        AND known_at <= predicted_at
        AND (events.stay_id IS NULL OR events.stay_id = examples.stay_id)
    -- An aggregate could not spill to disk.
    QUALIFY lead(true) OVER (PARTITION BY example_id, concept, hours ORDER BY known_at, time, value) IS NULL
),

-- A volume covers the steps since the entry before, for up to a day, and is spread evenly over them.
entries AS (
    SELECT
        example_id,
        concept,
        least(floor(hours / $width), $steps - 1)::BIGINT AS step,
        max(hours) AS hours,
        exact_sum(value) AS volume
    FROM known
    WHERE is_volume AND hours >= 0 AND $spreads_volumes
    GROUP BY ALL
),

covering AS (
    SELECT
        *,
        least(
            step - coalesce(lag(step) OVER (PARTITION BY example_id, concept ORDER BY step), -1),
            ceil(24 / $width)::BIGINT
        ) AS steps
    FROM entries
)

SELECT example_id, concept, hours, value
FROM known
WHERE NOT is_volume OR (hours >= 0 AND NOT $spreads_volumes)
UNION ALL
FROM changes WHERE value IS NOT NULL OR hours > 0
UNION ALL
SELECT
    example_id,
    concept,
    CASE WHEN back = 0 THEN hours ELSE (step - back + 0.5) * $width END,
    -- Shares in 256ths are exact, so they add up to the volume.
    CASE WHEN back = 0 THEN volume - (steps - 1) * floor(256 * volume / steps) / 256
        ELSE floor(256 * volume / steps) / 256
    END
FROM covering, unnest(range(steps)) AS earlier (back)
ORDER BY ALL
