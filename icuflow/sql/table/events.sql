-- One row per value of the user's files, in our unit. A static value is known from the start.
-- Where all of a concept's times are midnight they are bare dates, known at the end of their day.
SELECT
    raw_events.origin::origin_name AS origin,
    subject_id,
    stay_id,
    CASE WHEN is_static THEN intime ELSE raw_events.time END AS time,
    CASE
        WHEN is_static THEN intime
        WHEN series.has_clock THEN raw_events.known_at
        ELSE day_end(raw_events.known_at)
    END AS known_at,
    raw_events.concept::concept_name AS concept,
    in_our_unit(value, series) AS value,
    problem
FROM raw_events
JOIN series
    ON series.origin = raw_events.origin AND series.concept = raw_events.concept
    AND series.unit IS NOT DISTINCT FROM raw_events.unit
LEFT JOIN stays USING (stay_id)
