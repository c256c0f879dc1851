-- One row per lab result and concept, known at its storetime.
-- Results carry no stay, and outpatient ones no admission: they are matched by person and time.
-- A blood gas counts as venous only if its specimen type was filed by the time of the result.
WITH venous_specimens AS (
    SELECT specimen_id, min(storetime) AS typed_at
    FROM raw_labevents
    WHERE itemid = 52033 AND regexp_matches(value, '(?i)ven|mix')
    GROUP BY specimen_id
)

SELECT
    subject_id,
    NULL::BIGINT AS stay_id,
    charttime AS time,
    CASE WHEN storetime IS NOT NULL THEN greatest(charttime, storetime) END AS known_at,
    items.concept,
    in_clinical_units(valuenum, items) AS value,
    CASE WHEN items.arterial_only AND typed_at <= storetime THEN 'venous' END AS problem
FROM raw_labevents
JOIN items ON items.table = 'labevents' AND try_cast(items.item AS BIGINT) = itemid
LEFT JOIN venous_specimens USING (specimen_id)
