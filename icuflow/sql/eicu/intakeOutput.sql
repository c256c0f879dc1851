-- One row per charted volume and concept, known once it was entered.
WITH paths AS (
    SELECT cellpath, items
    FROM (SELECT DISTINCT cellpath FROM raw_intakeOutput)
    JOIN items
        ON items.table = 'intakeOutput'
        AND regexp_matches(cellpath, items.item)
        AND regexp_matches(cellpath, items.unless) IS NOT true
)

SELECT
    subject_id,
    stay_id,
    starts_at + to_minutes(intakeoutputoffset) AS time,
    entered_at(unit_stays, intakeoutputoffset, intakeoutputentryoffset) AS known_at,
    items.concept AS concept,
    in_clinical_units(cellvaluenumeric, items) AS value,
    cellpath AS item,
    items.scale < 0 AS is_inflow,
    items.priority AS priority
FROM raw_intakeOutput
JOIN paths USING (cellpath)
LEFT JOIN unit_stays USING (patientunitstayid)
