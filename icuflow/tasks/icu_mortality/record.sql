-- One row per stay and concept: the few statistics on which the leakage audit fits its model.
SELECT
    example_id AS stay_id,
    concept,
    max((hours, value))[2] AS last,
    exact_sum(value) / count(*) AS mean,
    count(*)::DOUBLE AS count,
    max(hours) AS last_hour
FROM observations
WHERE value IS NOT NULL
GROUP BY example_id, concept
ORDER BY ALL
