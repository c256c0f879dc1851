-- One row per ICU stay, with its hours of prediction and a column for each rule that may exclude it.
-- Times are in hours since admission. A person is predicted for while they are in the unit or, if their
-- record is open, up to the hour of their last measurement. With labels, the hours end before the
-- event and its gap. Without, they go on until the event is known.
WITH record_ends AS (
    SELECT subject_id, max(time) AS last_measured
    FROM events
    WHERE subject_id IN (SELECT subject_id FROM stays WHERE outtime IS NULL)
        AND concept NOT IN (SELECT unnest($states::TEXT[]))
    GROUP BY subject_id
),

placed AS (
    SELECT
        * EXCLUDE (selected.stay_id),
        unit_type IS NOT DISTINCT FROM 'step_down' AS is_step_down,
        selected.stay_id IS NOT NULL AS is_chosen,
        row_number() OVER (PARTITION BY subject_id, is_chosen, is_step_down ORDER BY intime, stays.stay_id) AS position,
        CASE WHEN NOT $is_cut THEN epoch(least(outtime, discharged_at) - intime) / 3600 END AS left_at,
        epoch(coalesce(greatest(outtime, discharged_at), last_measured) - intime) / 3600 AS seen_until,
        coalesce(ceil(left_at) - 1, ceil(seen_until)) AS last_in_unit,
        CASE WHEN $has_labels THEN event_hour - $gap_hours ELSE known_hour END AS ends_before
    FROM stays
    LEFT JOIN record_ends USING (subject_id)
    LEFT JOIN outcomes USING (stay_id)
    LEFT JOIN (SELECT DISTINCT stay_id FROM chosen) AS selected ON selected.stay_id = stays.stay_id
)

SELECT
    subject_id,
    stay_id,
    intime,
    age,
    sex,
    CASE WHEN $unit_type THEN unit_type END AS unit_type,
    placed."group",
    event_hour,
    treated_hour,
    seen_until,
    coalesce(is_settled, left_at IS NOT NULL) AS is_settled,
    least(last_in_unit, ceil(ends_before) - 1 + $hours_past_event, $until_hour)::BIGINT AS last_hour,
    is_step_down AS fails_step_down,
    NOT is_chosen AS fails_not_chosen,
    position > 1 AS fails_not_first,
    age IS NULL AND $min_age > 0 AS fails_age_unknown,
    age < $min_age AS fails_too_young,
    last_in_unit IS NULL AS fails_bad_times,
    coalesce(left_at, seen_until) < $min_stay_hours AS fails_short,
    last_in_unit < $from_hour AS fails_left_early,
    is_recorded IS NOT true AS fails_not_recorded,
    ends_before <= $from_hour AS fails_already
FROM placed
LEFT JOIN patients USING (subject_id)
