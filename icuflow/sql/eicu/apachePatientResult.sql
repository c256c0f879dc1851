-- One row per unit stay, version of APACHE and concept. Its day lasts until hour 32 at the latest.
SELECT
    subject_id,
    stay_id,
    starts_at + INTERVAL 32 HOUR AS time,
    time AS known_at,
    items.concept,
    in_clinical_units(reading, items) AS value,
    CASE WHEN apacheversion NOT ILIKE 'IVa' THEN 'another scale' WHEN reading = -1 THEN 'marked as missing' END
        AS problem
FROM raw_apachePatientResult
UNPIVOT (reading FOR item IN (COLUMNS(* EXCLUDE (patientunitstayid, apacheversion)))) AS readings
JOIN items ON items.table = 'apachePatientResult' AND items.item = readings.item
LEFT JOIN unit_stays USING (patientunitstayid)
