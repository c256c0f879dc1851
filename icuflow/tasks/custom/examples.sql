-- One row per label, with a column for each rule that may exclude it. Its stay is the person's latest,
-- if that had begun by the prediction time and reaches into the window.
WITH dated AS (
    SELECT patients.*, prediction_time AS predicted_at, label
    FROM labels
    LEFT JOIN patients ON patients.subject_id::TEXT = labels.subject_id
),

placed AS (
    SELECT
        *,
        predicted_at - to_hours($window_hours) AS window_start,
        (outtime < window_start) IS NOT true AS is_recent,
        coalesce(age + date_sub('year', intime, predicted_at), year(predicted_at) - birth_year) AS years
    FROM dated
    ASOF LEFT JOIN (SELECT * RENAME (subject_id AS stayer, "group" AS stays_group) FROM stays)
        ON stayer = subject_id AND predicted_at >= intime
)

SELECT
    subject_id,
    CASE WHEN is_recent THEN stay_id END AS stay_id,
    window_start,
    predicted_at,
    CASE WHEN is_recent THEN epoch(predicted_at - intime) / 3600 END AS hour,
    years::DOUBLE AS age,
    sex,
    CASE WHEN is_recent AND $unit_type THEN unit_type END AS unit_type,
    coalesce(stays_group, "group") AS "group",
    label,
    subject_id IS NULL AS fails_unknown,
    died_in_hospital AND discharged_at <= predicted_at AS fails_dead,
    years IS NULL AND $min_age > 0 AS fails_age_unknown,
    years < $min_age AS fails_too_young,
    label IS NULL AS fails_no_label,
    (is_recent AND placed.stay_id IN (SELECT stay_id FROM chosen)) IS NOT true AS fails_not_chosen
FROM placed
