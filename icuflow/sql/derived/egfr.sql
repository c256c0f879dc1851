-- One row per creatinine of an adult of known sex: the race-free CKD-EPI 2021 equation
-- (https://kidney.org/ckd-epi-creatinine-equation-2021). It assumes a stable creatinine.
WITH creatinine AS (
    SELECT
        checked.*,
        sex = 'female' AS is_female,
        age_at(time, birth_year, stays.age) AS age,
        value / CASE WHEN is_female THEN 0.7 ELSE 0.9 END AS ratio
    FROM checked
    JOIN patients USING (subject_id)
    LEFT JOIN stays USING (stay_id)
    WHERE problem IS NULL AND concept = 'creatinine'
)

SELECT
    subject_id,
    stay_id,
    time,
    known_at,
    replaced_at,
    'egfr' AS concept,
    142 * least(ratio, 1) ** CASE WHEN is_female THEN -0.241 ELSE -0.302 END
        * greatest(ratio, 1) ** -1.2
        * 0.9938 ** age
        * CASE WHEN is_female THEN 1.012 ELSE 1 END AS value,
    CASE WHEN age IS NULL OR age < 18 OR is_female IS NULL THEN 'no adult age or sex' END AS problem
FROM creatinine
