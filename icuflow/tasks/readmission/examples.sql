-- One row per ICU stay, with a column for each rule that may exclude it. Key: stay_id.
-- The label is a return to intensive care before leaving hospital, or a death there, within the
-- horizon after the stay. A step-down unit is no return. A negative needs a live discharge from
-- hospital, or a hospital stay that outlasts the horizon. Anyone else is censored: at their discharge
-- or, if the record is still open, at their last measurement.
WITH record_ends AS (
    SELECT subject_id, max(time) AS last_measured
    FROM events
    WHERE subject_id IN (SELECT subject_id FROM stays WHERE discharged_at IS NULL)
        AND concept NOT IN (SELECT unnest($states::TEXT[]))
    GROUP BY subject_id
),

marked AS (
    SELECT
        *,
        unit_type IS NOT DISTINCT FROM 'step_down' AS is_step_down,
        stay_id IN (SELECT stay_id FROM chosen) AS is_chosen
    FROM stays
),

ordered AS (
    SELECT
        *,
        row_number() OVER (PARTITION BY subject_id, is_chosen, is_step_down ORDER BY intime, stay_id) AS position,
        lead(intime) OVER (PARTITION BY subject_id, is_step_down ORDER BY intime, stay_id) AS next_intime
    FROM marked
),

timed AS (
    SELECT
        *,
        outtime + to_hours($horizon_hours) AS horizon_end,
        least(
            CASE WHEN next_intime >= outtime AND (next_intime >= discharged_at) IS NOT true THEN next_intime END,
            CASE WHEN died_in_hospital THEN discharged_at END
        ) AS event_at,
        coalesce(discharged_at, last_measured) AS seen_until
    FROM ordered
    LEFT JOIN record_ends USING (subject_id)
)

SELECT
    stay_id AS example_id,
    subject_id,
    stay_id,
    outtime - to_hours($window_hours) AS window_start,
    outtime AS predicted_at,
    epoch(outtime - intime) / 3600 AS hour,
    age,
    sex,
    CASE WHEN $unit_type THEN unit_type END AS unit_type,
    timed."group",
    CASE
        WHEN event_at <= horizon_end THEN 1
        WHEN NOT died_in_hospital OR greatest(event_at, seen_until) > horizon_end THEN 0
    END::TINYINT AS label,
    length_of_stay_days,
    epoch(CASE WHEN label IS NULL THEN seen_until ELSE least(event_at, discharged_at, horizon_end) END - outtime)
        AS followed,
    is_step_down AS fails_step_down,
    NOT is_chosen AS fails_not_chosen,
    position > 1 AS fails_not_first,
    age IS NULL AND $min_age > 0 AS fails_age_unknown,
    age < $min_age AS fails_too_young,
    (outtime > intime) IS NOT true AS fails_bad_times,
    died_in_unit OR (died_in_hospital AND discharged_at <= outtime) AS fails_died,
    label IS NULL AS fails_censored
FROM timed
LEFT JOIN patients USING (subject_id)
