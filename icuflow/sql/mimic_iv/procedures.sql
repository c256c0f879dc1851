-- One row per billed procedure, known at discharge, and per day of a procedure charted in the ICU.
SELECT
    raw_procedures_icd.subject_id,
    greatest(admittime, dischtime) AS known_at,
    NULL::TIMESTAMP AS expires_at,
    'icd' || icd_version || '_procedure' AS system,
    replace(upper(icd_code), '.', '') AS code
FROM raw_procedures_icd
JOIN raw_admissions USING (hadm_id)
UNION
SELECT
    subject_id,
    unnest(generate_series(starttime, greatest(starttime, endtime), INTERVAL 1 DAY)),
    NULL,
    'metavision',
    itemid::TEXT
FROM raw_procedureevents
ORDER BY ALL
