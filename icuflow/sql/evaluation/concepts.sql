-- One row per concept: the share of people with a value, how many each has, and the mean and
-- deviation of their own means. All is empty if too few have one.
WITH own AS (
    SELECT concept, count(*) AS count, exact_sum(value) / count(*) AS mean
    FROM measured
    SEMI JOIN people USING (person)
    GROUP BY person, concept
)

SELECT
    concept,
    CASE WHEN count(*) >= $fewest THEN count(*) / $people END AS coverage,
    CASE WHEN coverage IS NOT NULL THEN median(count) END AS median_count,
    CASE WHEN coverage IS NOT NULL THEN exact_sum(mean) / count(*) END AS mean,
    CASE WHEN coverage IS NOT NULL THEN list_stddev_samp(list(own.mean ORDER BY own.mean)) END AS std
FROM own
GROUP BY concept
ORDER BY concept
