-- One row per named drug order that was not cancelled, known once both ordered and started.
SELECT
    subject_id,
    intime + to_minutes(greatest(drugorderoffset, drugstartoffset)) AS known_at,
    NULL::TIMESTAMP AS expires_at,
    'drug' AS system,
    lower(drugname) AS code
FROM raw_medication
JOIN stays ON stay_id = patientunitstayid
WHERE drugname IS NOT NULL AND lower(drugordercancelled) IS DISTINCT FROM 'yes'
ORDER BY ALL
