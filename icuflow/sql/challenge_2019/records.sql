-- One row per recorded value and concept, dated and known at the end of its hour.
SELECT
    subject_id,
    stay_id,
    intime + to_hours(hour) AS time,
    time AS known_at,
    items.concept,
    in_clinical_units(raw_records.value, items) AS value,
    items.item
FROM raw_records
JOIN items ON items.table = 'records' AND items.item = parameter
LEFT JOIN stays ON stay_id = recordid
