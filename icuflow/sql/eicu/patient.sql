-- One row per unit stay and concept measured on admission, such as weight.
SELECT
    subject_id,
    stay_id,
    starts_at AS time,
    starts_at AS known_at,
    items.concept,
    in_clinical_units(number_in(reading), items) AS value,
    items.priority
FROM (SELECT patientunitstayid AS unit_id, COLUMNS(*)::TEXT FROM raw_patient)
UNPIVOT (reading FOR item IN (COLUMNS(* EXCLUDE unit_id))) AS readings
JOIN items ON items.table = 'patient' AND items.item = readings.item
LEFT JOIN unit_stays ON patientunitstayid = unit_id
