-- One row per procedure and concept, known from its start.
SELECT
    subject_id,
    NULL::BIGINT AS stay_id,
    starttime AS time,
    starttime AS known_at,
    items.concept,
    1::DOUBLE AS value,
    endtime AS ends_at,
    true AS is_span
FROM raw_procedureevents
JOIN items ON items.table = 'procedureevents' AND try_cast(items.item AS BIGINT) = itemid
