-- One row per charted value and concept, known once it was entered.
-- Values are free text: a number, or words that the concept's item gives a number for.
-- A sedation score means nothing until its scale is known to be RASS.
WITH flags AS (
    SELECT items.concept, items.item, text, flag_in(text, items) AS flag
    FROM (
        SELECT DISTINCT nursingchartcelltypevallabel AS item, nursingchartvalue AS text
        FROM raw_nurseCharting
        WHERE item IN (SELECT item FROM items WHERE is_worded)
    ) AS texts
    JOIN items ON items.table = 'nurseCharting' AND items.item = texts.item AND is_worded
),

scales AS (
    SELECT patientunitstayid, nursingchartoffset, min(coalesce(nursingchartentryoffset, nursingchartoffset)) AS named
    FROM raw_nurseCharting
    WHERE nursingchartcelltypevalname ILIKE 'Sedation Scale' AND nursingchartvalue ILIKE 'RASS'
    GROUP BY ALL
)

SELECT
    subject_id,
    stay_id,
    starts_at + to_minutes(nursingchartoffset) AS time,
    entered_at(unit_stays, nursingchartoffset, greatest(
        nursingchartentryoffset, CASE WHEN items.label = 'Sedation Score' THEN named END)) AS known_at,
    items.concept,
    CASE WHEN is_worded THEN flags.flag
        ELSE in_clinical_units(coalesce(words.number, number_in(nursingchartvalue)), items)
    END AS value,
    CASE
        WHEN is_worded AND flags.flag IS NULL THEN 'says neither'
        WHEN items.label = 'Sedation Score' AND named IS NULL THEN 'another scale'
    END AS problem,
    items.item,
    items.priority,
    expiry(time, items) AS ends_at
FROM raw_nurseCharting
JOIN items
    ON items.table = 'nurseCharting'
    AND items.item = nursingchartcelltypevallabel
    AND coalesce(items.label = nursingchartcelltypevalname, items.label IS NULL)
LEFT JOIN words
    ON words.item = items.item AND words.concept = items.concept::TEXT AND word = lower(nursingchartvalue)
LEFT JOIN flags ON flags.item = items.item AND flags.concept = items.concept AND text = nursingchartvalue
LEFT JOIN scales USING (patientunitstayid, nursingchartoffset)
LEFT JOIN unit_stays USING (patientunitstayid)
