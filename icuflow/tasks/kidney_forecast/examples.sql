-- One row per day on which a target was measured, with a column for each rule that may exclude it.
-- The forecast is made at the end of that day. Key: record, day_of_record.
-- After carrying forward, a target is missing only before its first value: that is the 30% rule.
-- Long-term dialysis counts until a later transplant. `flags` has a bit for each condition.
WITH target_days AS (SELECT * FROM daily WHERE concept IN (SELECT unnest($targets))),

days AS (
    SELECT subject_id, record, day_of_record, day, max(age) AS age FROM target_days GROUP BY ALL
),

history AS (
    SELECT
        days.record,
        day_of_record,
        count(*) AS targets_seen,
        sum(least(day_of_record - first_seen + 1, $history_days)) AS days_filled
    FROM days
    JOIN (SELECT record, min(day_of_record) AS first_seen FROM target_days GROUP BY record, concept)
        AS firsts ON days.record = firsts.record AND first_seen <= day_of_record
    GROUP BY ALL
),

known AS (
    SELECT
        record,
        day_of_record,
        bit_or(1::BIGINT << (list_position($flags, condition) - 1)) AS flags,
        bool_or(role = 'risk' OR role = 'failure') AS is_at_risk,
        bool_or(condition = 'recent_dialysis')
            OR max(first_day) FILTER (condition = 'long_term_dialysis')
                > coalesce(max(first_day) FILTER (condition = 'transplant'), DATE '0001-01-01')
            AS is_on_dialysis
    FROM days
    JOIN conditions ON days.subject_id = conditions.subject_id AND day BETWEEN first_day AND last_day
    GROUP BY ALL
)

SELECT
    days.*,
    day AS origin,
    (day - ($history_days - 1)::INTEGER)::TIMESTAMP AS window_start,
    day_end(day) AS predicted_at,
    sex,
    "group",
    coalesce(flags, 0) AS flags,
    age < $min_age OR (age IS NULL AND $min_age > 0) AS fails_too_young,
    $needs_diagnosis AND is_at_risk IS NOT true AS fails_not_at_risk,
    (day >= failed_at::DATE OR is_on_dialysis) AND NOT $include_dialysis AS fails_on_dialysis,
    targets_seen < len($targets) OR 10 * days_filled < 7 * $history_days * len($targets) AS fails_sparse
FROM days
JOIN history USING (record, day_of_record)
LEFT JOIN known USING (record, day_of_record)
JOIN patients USING (subject_id)
