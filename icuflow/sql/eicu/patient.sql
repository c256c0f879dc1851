-- One row per stay and concept measured on admission, such as weight.
SELECT
    subject_id,
    stay_id,
    intime AS time,
    intime AS known_at,
    items.concept,
    in_clinical_units(number_in(reading), items) AS value
FROM (SELECT patientunitstayid AS stay_id, COLUMNS(*)::TEXT FROM raw_patient)
UNPIVOT (reading FOR item IN (COLUMNS(* EXCLUDE stay_id))) AS readings
JOIN items ON items.table = 'patient' AND items.item = readings.item
JOIN stays USING (stay_id)
