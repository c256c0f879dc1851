-- One row per entry in the list of treatments, and concept.
SELECT
    subject_id,
    stay_id,
    starts_at + to_minutes(treatmentoffset) AS time,
    entered_at(unit_stays, treatmentoffset, NULL) AS known_at,
    items.concept,
    items.flag AS value,
    expiry(time, items) AS ends_at
FROM raw_treatment
JOIN items ON items.table = 'treatment' AND items.item = treatmentstring
LEFT JOIN unit_stays USING (patientunitstayid)
