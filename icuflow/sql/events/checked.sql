-- One row per reading of any source table, with the reason to leave it out, if there is one.
-- `readings` is the number of raw values behind the row. A volume's range is that of one hour's.
SELECT
    origin,
    subject_id,
    stay_id,
    time,
    known_at,
    replaced_at,
    concept,
    value::DOUBLE AS value,
    CASE
        WHEN problem IS NOT NULL THEN problem
        WHEN patients.subject_id IS NULL THEN 'unknown patient'
        WHEN (value IS NULL AND NOT may_be_empty) OR isnan(value) THEN 'not a number'
        WHEN time IS NULL OR known_at IS NULL THEN 'no time'
        WHEN is_span AND is_treatment AND ends_at < time THEN 'ends before it starts'
        WHEN NOT is_valid(value / coalesce(hours_covered, 1), concepts) THEN 'out of range'
    END AS problem,
    coalesce(readings, 1) AS readings,
    priority,
    ends_at,
    is_span,
    series
FROM readings
JOIN concepts USING (concept)
LEFT JOIN patients USING (subject_id)
