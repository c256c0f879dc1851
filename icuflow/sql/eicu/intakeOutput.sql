-- One row per charted volume and concept, known once it was entered.
SELECT
    subject_id,
    stay_id,
    starts_at + to_minutes(intakeoutputoffset) AS time,
    entered_at(unit_stays, intakeoutputoffset, intakeoutputentryoffset) AS known_at,
    items.concept,
    in_clinical_units(cellvaluenumeric, items) AS value,
    items.item,
    items.scale < 0 AS is_inflow,
    items.priority,
    expiry(time, items) AS ends_at,
    CASE WHEN items.is_treatment THEN cellpath END AS series
FROM raw_intakeOutput
JOIN items ON items.table = 'intakeOutput' AND items.item = cellpath
LEFT JOIN unit_stays USING (patientunitstayid)
