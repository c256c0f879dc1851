-- One row per example, step and concept with a measurement. Key: those three.
-- A step includes its start and not its end, but the window's very last instant falls in its last step.
-- What was known on arrival falls in the first.
SELECT
    example,
    least(greatest(floor(elapsed / $width), 0), $steps - 1)::BIGINT AS step,
    concept,
    aggregated(coalesce(aggregate, 'mean'), value, elapsed) AS value
FROM observations AS observed (example, concept, elapsed, value)
LEFT JOIN aggregates USING (concept)
GROUP BY example, step, concept, aggregate
