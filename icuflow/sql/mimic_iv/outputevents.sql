-- One row per stay, time and concept. Volumes are added up first, so that irrigant nets out.
SELECT
    subject_id,
    stay_id,
    charttime AS time,
    charttime AS known_at,
    items.concept,
    exact_sum(in_clinical_units(raw_outputevents.value, items)) AS value,
    count(*) AS readings
FROM raw_outputevents
JOIN items ON items.table = 'outputevents' AND try_cast(items.item AS BIGINT) = itemid
GROUP BY subject_id, stay_id, charttime, items.concept
