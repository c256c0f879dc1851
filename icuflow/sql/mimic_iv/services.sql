-- One row per change of service and concept.
WITH flags AS (
    SELECT curr_service, items.concept, flag_in(curr_service, items)::DOUBLE AS value
    FROM (SELECT DISTINCT curr_service FROM raw_services)
    JOIN items ON items.table = 'services' AND items.item = 'curr_service'
)

SELECT
    subject_id,
    NULL::BIGINT AS stay_id,
    transfertime AS time,
    transfertime AS known_at,
    concept,
    value
FROM raw_services
JOIN flags USING (curr_service)
