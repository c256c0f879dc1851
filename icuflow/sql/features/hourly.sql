-- One row per stay, hour and concept with a measurement. Key: those three.
-- Hour h is [h, h+1); the window's very last instant falls in its last hour.
SELECT
    stay_id,
    least(floor(hours), $window_hours - 1)::BIGINT AS hour,
    concept,
    CASE aggregate
        WHEN 'mean' THEN exact_sum(value) / count(*)
        WHEN 'sum' THEN exact_sum(value)
        WHEN 'min' THEN min(value)
        WHEN 'max' THEN max(value)
        WHEN 'last' THEN max((hours, value))[2]
    END AS value
FROM observations
JOIN aggregates USING (concept)
GROUP BY stay_id, hour, concept, aggregate
