-- One row per example, step and concept with a measurement. Key: those three.
-- Step h is [h, h+1); the window's very last instant falls in its last step.
SELECT
    example,
    least(floor(elapsed), $steps - 1)::BIGINT AS step,
    concept,
    aggregated(coalesce(aggregate, 'mean'), value, elapsed) AS value
FROM observations
LEFT JOIN aggregates USING (concept)
GROUP BY example, step, concept, aggregate
