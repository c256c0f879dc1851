-- One row per value of a stay, up to its last prediction, at the hours since admission when it became
-- known. So an hour looks the same from every later one, and windows can share it. A value that is
-- revised stays in its hour, unless that happens within the hour, and the revision has its own.
-- A state has its value at admission and each change. An empty value says that it became unknown.
WITH known AS (
    SELECT
        examples.stay_id,
        concept,
        list_contains($states::TEXT[], concept) AS is_state,
        epoch(known_at - examples.intime) / 3600 AS exact_hours,
        CASE WHEN is_state THEN greatest(exact_hours, 0) ELSE exact_hours END AS hours,
        time,
        value
    FROM events
    JOIN examples USING (subject_id)
    LEFT JOIN stays AS filed ON filed.stay_id = events.stay_id
    WHERE concept IN (SELECT unnest($concepts))
        AND known_at <= predicted_at
        AND was_known(known_at, replaced_at, examples.intime + to_hours(greatest(ceil(exact_hours), 1)::BIGINT))
        AND (is_state OR CASE WHEN known_at = day_end(time) THEN known_at ELSE time END
            >= examples.intime - to_seconds(3600 * $look_back_hours))
        AND (events.stay_id IS NULL OR events.stay_id = examples.stay_id
            OR (filed.intime < examples.intime AND NOT is_state))
)

SELECT stay_id, concept, hours, value
FROM (
    FROM known WHERE NOT is_state
    UNION ALL
    (FROM known WHERE is_state
    QUALIFY lead(true) OVER (PARTITION BY stay_id, concept, hours ORDER BY exact_hours, time, value) IS NULL)
)
WHERE value IS NOT NULL OR hours > 0
ORDER BY stay_id, concept, hours, time, value
