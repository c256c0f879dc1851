-- One row per treatment entry, and per charted volume that shows a dialysis: many hospitals record
-- it only there. The expiry is that of `diagnoses`.
WITH entries AS (
    SELECT patientunitstayid, treatmentoffset AS minute, 'treatment' AS system, treatmentstring AS code
    FROM raw_treatment
    UNION
    SELECT patientunitstayid, greatest(intakeoutputoffset, intakeoutputentryoffset), 'fluid_chart', 'dialysis'
    FROM raw_intakeOutput
    WHERE cellvaluenumeric <> 0 AND regexp_matches(cellpath, '(?i)\|Dialysis \(ml\)\||\|Output \(ml\)\|.*(hemofiltrat|dialysis|ultrafiltrat|crrt|cvvh)')
)

SELECT DISTINCT
    subject_id,
    entered_at(unit_stays, minute, NULL) AS known_at,
    starts_at + INTERVAL 5 YEAR AS expires_at,
    system,
    lower(code) AS code
FROM entries
JOIN unit_stays USING (patientunitstayid)
ORDER BY ALL
