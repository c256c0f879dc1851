-- One row per creatinine of an adult of known sex: the race-free CKD-EPI 2021 equation
-- (https://kidney.org/ckd-epi-creatinine-equation-2021). It assumes a stable creatinine.
-- Once a person has a reported eGFR, only reported ones count, so that a series keeps one method.
WITH reported AS (
    SELECT subject_id, min(known_at) AS reported_at, arg_min(time, (known_at, time)) AS reported_for
    FROM checked
    WHERE problem IS NULL AND concept = 'egfr'
    GROUP BY subject_id
),

creatinine AS (
    SELECT
        checked.*,
        CASE WHEN time >= reported_for THEN reported_at END AS overtaken_at,
        sex = 'female' AS is_female,
        age_at(time, birth_year, stays.age) AS age,
        value / CASE WHEN is_female THEN 0.7 ELSE 0.9 END AS ratio
    FROM checked
    JOIN patients USING (subject_id)
    LEFT JOIN stays USING (stay_id)
    LEFT JOIN reported ON reported.subject_id = checked.subject_id
    WHERE problem IS NULL AND concept = 'creatinine'
)

SELECT
    subject_id,
    stay_id,
    time,
    known_at,
    least(replaced_at, overtaken_at) AS replaced_at,
    'egfr' AS concept,
    142 * least(ratio, 1) ** CASE WHEN is_female THEN -0.241 ELSE -0.302 END
        * greatest(ratio, 1) ** -1.2
        * 0.9938 ** age
        * CASE WHEN is_female THEN 1.012 ELSE 1 END AS value,
    CASE
        WHEN overtaken_at <= known_at THEN 'also recorded elsewhere'
        WHEN age IS NULL OR age < 18 OR is_female IS NULL THEN 'no adult age or sex'
    END AS problem
FROM creatinine
