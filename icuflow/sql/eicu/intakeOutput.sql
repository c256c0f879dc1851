-- One row per stay, time and concept, with the volumes added up.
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
    intime + to_minutes(intakeoutputoffset) AS time,
    intime + to_minutes(intakeoutputoffset) AS known_at,
    items.concept AS concept,
    exact_sum(in_clinical_units(cellvaluenumeric, items)) AS value,
    count(*) AS readings
FROM raw_intakeOutput
JOIN paths USING (cellpath)
LEFT JOIN stays ON stay_id = patientunitstayid
GROUP BY ALL
