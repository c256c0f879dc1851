-- One row per prescription, known when it starts.
SELECT
    subject_id,
    starttime AS known_at,
    NULL::TIMESTAMP AS expires_at,
    'drug' AS system,
    lower(drug) AS code
FROM raw_prescriptions
WHERE starttime IS NOT NULL AND drug IS NOT NULL
ORDER BY ALL
