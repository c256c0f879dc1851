-- One row per charted value and concept. Values are free text; those that are no number are counted.
SELECT
    subject_id,
    stay_id,
    intime + to_minutes(nursingchartoffset) AS time,
    time AS known_at,
    items.concept,
    in_clinical_units(number_in(nursingchartvalue), items) AS value
FROM raw_nurseCharting
JOIN items
    ON items.table = 'nurseCharting'
    AND items.item = nursingchartcelltypevallabel
    AND coalesce(items.label = nursingchartcelltypevalname, items.label IS NULL)
LEFT JOIN stays ON stay_id = patientunitstayid
