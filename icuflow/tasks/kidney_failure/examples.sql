-- One row per person with measurements, with a column for each rule that may exclude them.
-- The visits start at an adult's first measurement after CKD or a risk factor is known.
-- The label is kidney failure within the horizon after the last visit. A negative needs a death
-- without failure, or evidence of follow-up to the horizon's end: the user's own, or else a later
-- measurement or diagnosis. Anyone else is censored after the days that they were `followed`.
-- Where failure is read from codes, so is KDIGO's stage 5: an eGFR under 15 for 90 days with none
-- above it between, dated when that is seen.
-- A new patient's record need only reach the last visit.
WITH eligible_days AS (
    SELECT subject_id, day, age
    FROM (SELECT subject_id, day, max(age) AS age FROM daily GROUP BY ALL)
    LEFT JOIN (
        SELECT subject_id, min(first_day) AS at_risk_from FROM conditions
        WHERE role IN ('risk', 'failure') GROUP BY subject_id
    ) USING (subject_id)
    WHERE (day >= at_risk_from OR NOT $needs_diagnosis) AND coalesce(age >= $min_age, $min_age = 0)
),

windows AS (
    SELECT
        subject_id,
        min(day) AS starts_on,
        starts_on + ($visits * $days_per_visit - 1)::INTEGER AS predicted_on,
        arg_min(age, day) AS age
    FROM eligible_days
    GROUP BY subject_id
),

seen AS (
    SELECT
        subject_id,
        max(day) AS last_measured,
        count(DISTINCT (day - starts_on) // $days_per_visit) FILTER (day BETWEEN starts_on AND predicted_on)
            AS visits_made
    FROM daily
    LEFT JOIN windows USING (subject_id)
    GROUP BY subject_id
),

coded AS (
    SELECT
        subject_id,
        min(first_day) FILTER (role = 'failure') AS failure_coded,
        max(first_day) AS last_coded
    FROM conditions
    GROUP BY subject_id
),

egfr AS (
    SELECT
        subject_id,
        time,
        known_at,
        value < 15 AS is_low,
        count(*) FILTER (value >= 15) OVER (PARTITION BY subject_id ORDER BY known_at) AS spell
    FROM events
    WHERE concept = 'egfr' AND replaced_at IS NULL AND $needs_diagnosis AND $low_egfr_is_failure
        AND subject_id IN (SELECT subject_id FROM events WHERE concept = 'egfr' AND value < 15)
),

sustained AS (
    SELECT subject_id, min(known_at)::DATE AS failure_measured
    FROM (
        FROM egfr
        WHERE is_low
        QUALIFY time::DATE - min(time::DATE) OVER (PARTITION BY subject_id, spell ORDER BY known_at) >= 90
    )
    GROUP BY subject_id
),

followed AS (
    SELECT
        *,
        coalesce(failed_at::DATE, least(failure_coded, failure_measured)) AS failed_on,
        CASE WHEN $needs_diagnosis THEN greatest(last_measured, last_coded) ELSE followed_until::DATE END
            AS followed_to,
        -- A date of death well before the last measurement is a contradiction.
        CASE WHEN died_at::DATE >= last_measured - 2 THEN died_at::DATE END AS died_on,
        predicted_on + $horizon_days::INTEGER AS horizon_end
    FROM seen
    JOIN patients USING (subject_id)
    LEFT JOIN windows USING (subject_id)
    LEFT JOIN coded USING (subject_id)
    LEFT JOIN sustained USING (subject_id)
)

SELECT
    subject_id,
    starts_on,
    predicted_on,
    starts_on::TIMESTAMP AS window_start,
    day_end(predicted_on) AS predicted_at,
    age,
    sex,
    "group",
    coalesce(failed_on <= horizon_end, false)::TINYINT AS label,
    starts_on IS NULL AS fails_not_eligible,
    failed_on <= predicted_on AS fails_has_failure,
    died_on <= predicted_on AS fails_died,
    visits_made < $min_visits AS fails_few_visits,
    greatest(last_measured, last_coded, followed_to) <= predicted_on - $days_per_visit::INTEGER AS fails_too_recent,
    label = 0 AND (followed_to >= horizon_end OR died_on <= horizon_end) IS NOT true AS fails_censored,
    CASE
        WHEN fails_censored THEN coalesce(followed_to, predicted_on)
        WHEN label = 1 THEN failed_on
        ELSE least(died_on, horizon_end)
    END - predicted_on AS followed
FROM followed
