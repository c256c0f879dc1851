-- One row per treatment entry. Its expiry is that of `diagnoses`.
SELECT DISTINCT
    subject_id,
    intime + to_minutes(treatmentoffset) AS known_at,
    intime + INTERVAL 5 YEAR AS expires_at,
    'treatment' AS system,
    lower(treatmentstring) AS code
FROM raw_treatment
JOIN stays ON stay_id = patientunitstayid
ORDER BY ALL
