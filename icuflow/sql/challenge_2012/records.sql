-- One row per recorded value and concept. The Challenge gives one time per value, so a lab counts
-- as known at that time. A value of -1 stands for no measurement.
SELECT
    subject_id,
    stay_id,
    intime + to_minutes(minute) AS time,
    time AS known_at,
    items.concept,
    in_clinical_units(raw_records.value, items) AS value,
    CASE WHEN raw_records.value = -1 THEN 'marked as missing' END AS problem,
    items.item
FROM raw_records
JOIN items ON items.table = 'records' AND items.item = parameter
LEFT JOIN stays ON stay_id = recordid
