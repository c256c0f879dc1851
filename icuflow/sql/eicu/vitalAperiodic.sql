-- One row per cuff or catheter reading and concept.
SELECT
    subject_id,
    stay_id,
    intime + to_minutes(observationoffset) AS time,
    time AS known_at,
    items.concept,
    in_clinical_units(reading, items) AS value
FROM raw_vitalAperiodic
UNPIVOT (reading FOR item IN (COLUMNS(* EXCLUDE (patientunitstayid, observationoffset))))
    AS readings
JOIN items ON items.table = 'vitalAperiodic' AND items.item = readings.item
LEFT JOIN stays ON stay_id = patientunitstayid
