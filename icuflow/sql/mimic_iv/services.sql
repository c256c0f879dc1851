-- One row per change of service and concept.
SELECT
    subject_id,
    NULL::BIGINT AS stay_id,
    transfertime AS time,
    transfertime AS known_at,
    items.concept,
    flag_in(curr_service, items)::DOUBLE AS value
FROM raw_services
JOIN items ON items.table = 'services' AND items.item = 'curr_service'
WHERE curr_service IS NOT NULL
