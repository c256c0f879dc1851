-- One row per hospital admission and concept, known when it starts.
SELECT
    subject_id,
    NULL::BIGINT AS stay_id,
    admittime AS time,
    admittime AS known_at,
    items.concept,
    flag_in(admission_type, items)::DOUBLE AS value
FROM raw_admissions
JOIN items ON items.table = 'admissions' AND items.item = 'admission_type'
WHERE admission_type IS NOT NULL
