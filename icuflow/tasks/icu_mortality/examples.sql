-- One row per ICU stay, with a column for each rule that may exclude it. Key: stay_id.
-- The cohort is people at their first ICU stay who are alive and in the unit when the window ends.
-- The first stay is chosen before any other rule but the user's own, as in the CT-HEG paper.
-- An unknown age excludes a stay only if there is a minimum age.
-- A stay with no known end must have been measured in the last eighth of its window, or later:
-- nothing else shows that the person was still there.
WITH ordered AS (
    SELECT
        *,
        intime + to_hours($window_hours) AS predicted_at,
        intime + to_hours($min_stay_hours) AS stays_until,
        $min_stay_hours > 0 AS must_stay,
        chosen_id IS NOT NULL AS is_chosen,
        unit_type IS NOT DISTINCT FROM 'step_down' AS is_step_down,
        row_number() OVER (PARTITION BY subject_id, is_chosen, is_step_down ORDER BY intime, stay_id) AS position,
        $takes_open_stays AND outtime IS NULL AS is_open
    FROM stays
    LEFT JOIN (SELECT DISTINCT stay_id AS chosen_id FROM chosen) ON chosen_id = stay_id
)

SELECT
    stay_id AS example_id,
    subject_id,
    stay_id,
    intime,
    intime AS window_start,
    predicted_at,
    $window_hours::BIGINT AS hour,
    age,
    sex,
    unit_type,
    ordered."group",
    label::TINYINT AS label,
    length_of_stay_days,
    is_step_down AS fails_step_down,
    NOT is_chosen AS fails_not_chosen,
    position > 1 AS fails_not_first,
    age IS NULL AND $min_age > 0 AS fails_age_unknown,
    age < $min_age AS fails_too_young,
    intime IS NULL OR (must_stay AND (outtime > intime) IS NOT true AND NOT is_open) AS fails_bad_times,
    must_stay AND died_in_hospital AND discharged_at <= stays_until AS fails_died_early,
    must_stay AND (outtime < stays_until OR discharged_at < stays_until) AS fails_left_early,
    must_stay AND is_open
        AND (last_measured >= greatest(predicted_at, stays_until) - to_hours($window_hours) / 8) IS NOT true
        AS fails_too_recent,
    label IS NULL AS fails_no_outcome
FROM ordered
LEFT JOIN patients USING (subject_id)
LEFT JOIN labels USING (stay_id)
LEFT JOIN record_ends USING (subject_id)
