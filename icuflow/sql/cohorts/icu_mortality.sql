-- One row per ICU stay, with the first rule that excludes it, if any. Key: stay_id.
-- The cohort is people at their first ICU stay who are alive and in the unit when the window ends.
-- The first stay is chosen before any other rule, as in the CT-HEG paper.
-- An unknown age excludes a stay only if there is a minimum age.
WITH ordered AS (
    SELECT
        *,
        intime + to_hours($window_hours) AS predicted_at,
        row_number() OVER (PARTITION BY subject_id ORDER BY intime, stay_id) AS position
    FROM stays
)

SELECT
    subject_id,
    stay_id,
    intime,
    predicted_at,
    age,
    sex,
    unit_type,
    ordered."group",
    died_in_hospital::TINYINT AS label,
    length_of_stay_days,
    CASE
        WHEN position > 1 THEN 'not_first'
        WHEN age IS NULL AND $min_age > 0 THEN 'age_unknown'
        WHEN age < $min_age THEN 'too_young'
        WHEN (outtime > intime) IS NOT true THEN 'bad_times'
        WHEN died_in_hospital AND discharged_at <= predicted_at THEN 'died_early'
        WHEN outtime < predicted_at OR discharged_at < predicted_at THEN 'left_early'
        WHEN died_in_hospital IS NULL THEN 'outcome_unknown'
    END AS exclusion
FROM ordered
LEFT JOIN patients USING (subject_id)
