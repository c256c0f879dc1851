-- One row per hospital admission and concept, known when it starts.
WITH flags AS (
    SELECT admission_type, items.concept, flag_in(admission_type, items)::DOUBLE AS value
    FROM (SELECT DISTINCT admission_type FROM raw_admissions)
    JOIN items ON items.table = 'admissions' AND items.item = 'admission_type'
)

SELECT
    subject_id,
    NULL::BIGINT AS stay_id,
    admittime AS time,
    admittime AS known_at,
    concept,
    value
FROM raw_admissions
JOIN flags USING (admission_type)
