-- One row per charted value and concept, known once it was entered.
-- Values are text, and may end in a percent sign.
SELECT
    subject_id,
    stay_id,
    starts_at + to_minutes(respchartoffset) AS time,
    entered_at(unit_stays, respchartoffset, respchartentryoffset) AS known_at,
    items.concept,
    in_clinical_units(number_in(respchartvalue), items) AS value,
    items.item,
    items.priority,
    expiry(time, items) AS ends_at
FROM raw_respiratoryCharting
JOIN items ON items.table = 'respiratoryCharting' AND items.item = respchartvaluelabel
LEFT JOIN unit_stays USING (patientunitstayid)
