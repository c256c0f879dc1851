-- One row per example that has a value of a state by its prediction time, with that value.
WITH changes AS (
    SELECT stays.stay_id, known_at, max((time, value))[2] AS value
    FROM events
    JOIN (SELECT DISTINCT subject_id, stay_id FROM examples) AS stays USING (subject_id)
    WHERE concept = $concept AND (events.stay_id IS NULL OR events.stay_id = stays.stay_id)
    GROUP BY ALL
)

SELECT example_id, value
FROM examples
ASOF JOIN changes ON changes.stay_id = examples.stay_id AND predicted_at >= known_at
WHERE value IS NOT NULL
