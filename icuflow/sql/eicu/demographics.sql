-- One row per unit stay, for subgroups only, with MIMIC-IV's names. eICU records no insurance.
SELECT
    subject_id,
    intime AS since,
    CASE lower(ethnicity)
        WHEN 'caucasian' THEN 'White'
        WHEN 'african american' THEN 'Black'
        WHEN 'hispanic' THEN 'Hispanic'
        WHEN 'asian' THEN 'Asian'
        WHEN 'native american' THEN 'Other'
    END AS ethnicity,
    NULL::TEXT AS insurance
FROM stays
JOIN raw_patient ON patientunitstayid = stay_id
ORDER BY ALL
