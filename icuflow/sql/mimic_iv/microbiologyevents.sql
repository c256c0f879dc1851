-- One row per specimen and concept, known when it was taken. Its results come days later, and are
-- not read. A specimen has a row for each test and organism.
SELECT
    subject_id,
    NULL::BIGINT AS stay_id,
    coalesce(charttime, chartdate) AS time,
    coalesce(charttime, day_end(chartdate)) AS known_at,
    items.concept,
    items.flag AS value,
    count(*) AS readings
FROM raw_microbiologyevents
JOIN items ON items.table = 'microbiologyevents' AND items.item = spec_type_desc
GROUP BY subject_id, charttime, chartdate, spec_type_desc, items.concept, items.flag
