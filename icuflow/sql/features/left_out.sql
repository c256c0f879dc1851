-- One row per concept: how many values near the cohort's windows are no inputs, and why.
SELECT
    concept,
    count(*) FILTER (time < intime - to_seconds(3600 * $look_back_hours)) AS in_the_day_before,
    count(*) FILTER (time >= intime AND known_at > predicted_at) AS known_too_late,
    count(*) FILTER (time >= intime AND replaced_at <= predicted_at) AS replaced
FROM events
JOIN cohort USING (subject_id)
WHERE time BETWEEN intime - to_seconds(3600 * $look_back_hours) - INTERVAL 1 DAY AND predicted_at
GROUP BY concept
