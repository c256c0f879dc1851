-- One row per value of the user's files. A static value has no time, and is known from the start.
SELECT
    subject_id,
    stay_id,
    CASE WHEN is_static THEN intime ELSE raw_events.time END AS time,
    CASE WHEN is_static THEN intime ELSE raw_events.known_at END AS known_at,
    concept::concept_name AS concept,
    value
FROM raw_events
LEFT JOIN stays USING (stay_id)
WHERE concept IN (SELECT concept::TEXT FROM concepts)
