-- One row per value of the user's files, in our unit. A static value is known from the start.
-- Where all of a concept's times are midnight they are bare dates, known at the end of their day.
-- A treatment that is on or off needs no value beside its start and stop.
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
    coalesce(in_our_unit(value, series), CASE WHEN is_span AND is_treatment AND is_flag THEN 1 END) AS value,
    problem,
    stop AS ends_at,
    is_span
FROM raw_events
JOIN series
    ON series.origin = raw_events.origin AND series.concept = raw_events.concept
    AND series.unit IS NOT DISTINCT FROM raw_events.unit
JOIN concepts ON concepts.concept::TEXT = raw_events.concept
LEFT JOIN stays USING (stay_id)
