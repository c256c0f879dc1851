-- One row per stay and time at which all three parts of the Glasgow Coma Scale were charted.
-- Unlike mimic-code, an intubated patient is not given 15: the parts count as charted.
SELECT
    subject_id,
    stay_id,
    time,
    max(known_at) AS known_at,
    'gcs_total' AS concept,
    min(value) FILTER (concept = 'gcs_eye')
        + min(value) FILTER (concept = 'gcs_verbal')
        + min(value) FILTER (concept = 'gcs_motor') AS value
FROM checked
WHERE problem IS NULL AND concept IN ('gcs_eye', 'gcs_verbal', 'gcs_motor')
GROUP BY subject_id, stay_id, time
HAVING count(DISTINCT concept) = 3
