-- One row per lab result and concept, known at its storetime.
-- Results carry no stay, and outpatient ones no admission: they are matched by person and time.
-- A blood gas stops counting as arterial once its specimen has been filed as venous.
-- A result past the assay's limit has no number, and its limit is in `value` or `comments`.
WITH venous_specimens AS (
    SELECT specimen_id, min(coalesce(storetime, charttime)) AS typed_at
    FROM raw_labevents
    WHERE itemid = 52033
        AND regexp_matches(coalesce(nullif(value, '___'), comments), '(?i)^(central )?(ven|mix)')
    GROUP BY specimen_id
)

SELECT
    subject_id,
    NULL::BIGINT AS stay_id,
    charttime AS time,
    CASE WHEN storetime IS NOT NULL THEN greatest(charttime, storetime) END AS known_at,
    CASE WHEN items.arterial_only THEN typed_at END AS replaced_at,
    items.concept,
    in_clinical_units(coalesce(valuenum, bound_in(raw_labevents.value), bound_in(comments)), items)
        AS value,
    CASE WHEN replaced_at <= known_at THEN 'venous' END AS problem,
    items.item
FROM raw_labevents
JOIN items ON items.table = 'labevents' AND try_cast(items.item AS BIGINT) = itemid
LEFT JOIN venous_specimens USING (specimen_id)
