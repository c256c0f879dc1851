-- One row per example and state, with its value at the prediction time if that is known.
SELECT example_id, examples.subject_id, examples.stay_id, split, label, weight, concept,
    max((known_at, time, events.value))[3] AS value
FROM events
JOIN examples USING (subject_id)
WHERE concept IN (SELECT unnest($concepts))
    AND known_at <= predicted_at
    AND (events.stay_id IS NULL OR events.stay_id = examples.stay_id)
GROUP BY ALL
HAVING max((known_at, time, events.value))[3] IS NOT NULL
ORDER BY example_id, concept
