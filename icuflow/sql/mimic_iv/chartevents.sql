-- One row per charted value and concept.
-- A bedside value is known when it is taken: storetime is only the nurse's later validation.
WITH flags AS (
    SELECT itemid, value, items, flag_in(value, items) AS flag
    FROM (
        SELECT DISTINCT itemid, value
        FROM raw_chartevents
        WHERE itemid IN (SELECT try_cast(item AS BIGINT) FROM items WHERE is_worded)
    )
    JOIN items ON items.table = 'chartevents' AND try_cast(items.item AS BIGINT) = itemid
    WHERE is_worded
)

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
    items.item,
    expiry(charttime, items) AS ends_at,
    NULL AS problem,
    NULL AS priority
FROM raw_chartevents
JOIN items ON items.table = 'chartevents' AND try_cast(items.item AS BIGINT) = itemid AND NOT is_worded
UNION ALL
SELECT
    subject_id,
    stay_id,
    charttime,
    charttime,
    items.concept,
    flag,
    items.item,
    expiry(charttime, items),
    CASE WHEN flag IS NULL THEN 'says neither' END,
    items.priority
FROM raw_chartevents AS charted
JOIN flags ON flags.itemid = charted.itemid AND flags.value IS NOT DISTINCT FROM charted.value
