-- One row per charted volume and concept. Irrigant going in is negative.
SELECT
    subject_id,
    stay_id,
    charttime AS time,
    charttime AS known_at,
    items.concept,
    in_clinical_units(raw_outputevents.value, items) AS value,
    items.item,
    items.scale < 0 AS is_inflow
FROM raw_outputevents
JOIN items ON items.table = 'outputevents' AND try_cast(items.item AS BIGINT) = itemid
