-- One row per ICU stay, with the first rule that excludes it, if any. Key: stay_id.
-- The cohort is people at their first ICU stay who are alive and in the unit when the window ends.
-- The first stay is chosen before any other rule but the user's own, as in the CT-HEG paper.
-- An unknown age excludes a stay only if there is a minimum age.
-- Scoring takes any stay and needs no outcome. A stay with no known end must have been measured in
-- the last eighth of its window, or later: nothing else shows that the person was still there.
WITH ordered AS (
    SELECT
        *,
        intime + to_hours($window_hours) AS predicted_at,
        intime + to_hours($min_stay_hours) AS stays_until,
        chosen_id IS NOT NULL AS is_chosen,
        unit_type IS NOT DISTINCT FROM 'step_down' AS is_step_down,
        row_number() OVER (PARTITION BY subject_id, is_chosen, is_step_down ORDER BY intime, stay_id) AS position,
        $takes_open_stays AND outtime IS NULL AS is_open
    FROM stays
    LEFT JOIN (SELECT DISTINCT stay_id AS chosen_id FROM chosen) ON chosen_id = stay_id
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
    label::TINYINT AS label,
    length_of_stay_days,
    CASE
        WHEN is_step_down THEN 'step_down'
        WHEN NOT is_chosen THEN 'not_chosen'
        WHEN position > 1 AND NOT $is_scoring THEN 'not_first'
        WHEN age IS NULL AND $min_age > 0 THEN 'age_unknown'
        WHEN age < $min_age THEN 'too_young'
        WHEN intime IS NULL THEN 'bad_times'
        WHEN $min_stay_hours = 0 THEN CASE WHEN label IS NULL AND NOT $is_scoring THEN 'no_outcome' END
        WHEN (outtime > intime) IS NOT true AND NOT is_open THEN 'bad_times'
        WHEN died_in_hospital AND discharged_at <= stays_until THEN 'died_early'
        WHEN outtime < stays_until OR discharged_at < stays_until THEN 'left_early'
        WHEN is_open AND (last_measured >= greatest(predicted_at, stays_until) - to_hours($window_hours) / 8) IS NOT true
            THEN 'too_recent'
        WHEN label IS NULL AND NOT $is_scoring THEN 'no_outcome'
    END AS exclusion
FROM ordered
LEFT JOIN patients USING (subject_id)
LEFT JOIN labels USING (stay_id)
LEFT JOIN record_ends USING (subject_id)
