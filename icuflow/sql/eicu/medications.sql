-- One row per named drug order that was not cancelled, known once both ordered and started.
SELECT
    subject_id,
    entered_at(unit_stays, greatest(drugorderoffset, drugstartoffset), NULL) AS known_at,
    NULL::TIMESTAMP AS expires_at,
    'drug' AS system,
    lower(drugname) AS code
FROM raw_medication
JOIN unit_stays USING (patientunitstayid)
WHERE try_cast(drugname AS DOUBLE) IS NULL AND drugname IS NOT NULL AND lower(drugordercancelled) IS DISTINCT FROM 'yes'
ORDER BY ALL
