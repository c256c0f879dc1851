-- One row per stay. Its makers' label turns to 1 six hours before the onset.
SELECT
    stay_id,
    (min(hour) FILTER (label = 1) + 6)::DOUBLE AS event_hour,
    NULL::DOUBLE AS known_hour,
    true AS is_recorded,
    true AS is_settled,
    NULL::DOUBLE AS treated_hour
FROM given_labels
GROUP BY stay_id
