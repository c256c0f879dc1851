-- One row per admission and billing diagnosis. Codes are assigned after the fact, so each is
-- known at discharge.
SELECT DISTINCT
    raw_diagnoses_icd.subject_id,
    greatest(admittime, dischtime) AS known_at,
    NULL::TIMESTAMP AS expires_at,
    'icd' || icd_version AS system,
    replace(upper(icd_code), '.', '') AS code
FROM raw_diagnoses_icd
JOIN raw_admissions USING (hadm_id)
ORDER BY ALL
