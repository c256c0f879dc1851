-- One row per charted value and concept. Values are text, and may end in a percent sign.
SELECT
    subject_id,
    stay_id,
    intime + to_minutes(respchartoffset) AS time,
    time AS known_at,
    items.concept,
    in_clinical_units(number_in(respchartvalue), items) AS value
FROM raw_respiratoryCharting
JOIN items ON items.table = 'respiratoryCharting' AND items.item = respchartvaluelabel
LEFT JOIN stays ON stay_id = patientunitstayid
