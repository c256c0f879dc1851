-- One row per hospital admission, known when it starts.
SELECT
    subject_id,
    admittime AS known_at,
    NULL::TIMESTAMP AS expires_at,
    'encounter' AS system,
    'admission' AS code
FROM raw_admissions
ORDER BY ALL
