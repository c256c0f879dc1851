-- One row per stay and time at which all three parts of the Glasgow Coma Scale were charted, unless
-- a total was charted too. Unlike mimic-code, an intubated patient is not given 15: the parts count
-- as charted. Of several entries of a part, the first to be known counts.
WITH parts AS (
    SELECT subject_id, stay_id, time, concept, known_at, replaced_at, value
    FROM checked
    WHERE problem IS NULL AND concept IN ('gcs_eye', 'gcs_verbal', 'gcs_motor', 'gcs_total')
    QUALIFY row_number() OVER (PARTITION BY subject_id, stay_id, time, concept ORDER BY known_at, value) = 1
),

totals AS (
    SELECT
        subject_id,
        stay_id,
        time,
        max(known_at) FILTER (concept <> 'gcs_total') AS known_at,
        min(CASE WHEN concept = 'gcs_total' THEN known_at ELSE replaced_at END) AS replaced_at,
        sum(value) FILTER (concept <> 'gcs_total') AS value
    FROM parts
    GROUP BY subject_id, stay_id, time
    HAVING count(*) FILTER (concept <> 'gcs_total') = 3
)

SELECT
    *,
    'gcs_total' AS concept,
    CASE WHEN replaced_at <= known_at THEN 'also recorded elsewhere' END AS problem
FROM totals
