-- One row per cuff or catheter reading and concept.
SELECT
    subject_id,
    stay_id,
    starts_at + to_minutes(observationoffset) AS time,
    entered_at(unit_stays, observationoffset, NULL) AS known_at,
    items.concept,
    in_clinical_units(reading, items) AS value,
    items.priority
FROM raw_vitalAperiodic
UNPIVOT (reading FOR item IN (COLUMNS(* EXCLUDE (patientunitstayid, observationoffset))))
    AS readings
JOIN items ON items.table = 'vitalAperiodic' AND items.item = readings.item
LEFT JOIN unit_stays USING (patientunitstayid)
