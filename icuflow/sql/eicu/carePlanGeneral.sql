-- One row per entry in the care plan, and concept.
SELECT
    subject_id,
    stay_id,
    starts_at + to_minutes(cplitemoffset) AS time,
    entered_at(unit_stays, cplitemoffset, NULL) AS known_at,
    items.concept,
    items.flag AS value,
    expiry(time, items) AS ends_at
FROM raw_carePlanGeneral
JOIN items ON items.table = 'carePlanGeneral' AND items.item = cplitemvalue
LEFT JOIN unit_stays USING (patientunitstayid)
