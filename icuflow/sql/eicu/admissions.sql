-- One row per hospital stay, known when its first unit stay starts.
SELECT
    subject_id,
    min(intime) AS known_at,
    NULL::TIMESTAMP AS expires_at,
    'encounter' AS system,
    'admission' AS code
FROM stays
GROUP BY subject_id, admission_id
ORDER BY ALL
