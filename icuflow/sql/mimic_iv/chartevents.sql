-- One row per charted value and concept.
-- A bedside value is known when it is taken: storetime is only the nurse's later validation.
SELECT
    subject_id,
    stay_id,
    charttime AS time,
    charttime AS known_at,
    items.concept,
    CASE
        WHEN items.flag_text IS NULL THEN in_clinical_units(coalesce(valuenum, bound_in(raw_chartevents.value)), items)
        ELSE (raw_chartevents.value = items.flag_text)::DOUBLE
    END AS value,
    items.item
FROM raw_chartevents
JOIN items ON items.table = 'chartevents' AND try_cast(items.item AS BIGINT) = itemid
