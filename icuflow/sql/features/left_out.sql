-- One row per concept: how many values near the examples' windows are no inputs, and why.
SELECT
    concept,
    count(*) FILTER (time < window_start - to_seconds(3600 * $look_back_hours)) AS in_the_day_before,
    count(*) FILTER (time >= window_start AND known_at > predicted_at) AS known_too_late,
    count(*) FILTER (time >= window_start AND replaced_at <= predicted_at) AS replaced
FROM events
JOIN examples USING (subject_id)
WHERE time BETWEEN window_start - to_seconds(3600 * $look_back_hours) - INTERVAL 1 DAY AND predicted_at
GROUP BY concept
