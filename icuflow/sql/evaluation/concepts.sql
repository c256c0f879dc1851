-- One row per concept: the people with a value, how many each has, and the mean and deviation of
-- their own means.
WITH own AS (
    SELECT concept, count(*) AS count, exact_sum(value) / count(*) AS mean
    FROM measured
    SEMI JOIN people USING (person)
    WHERE value IS NOT NULL
    GROUP BY person, concept
)

SELECT
    concept,
    count(*) AS people,
    median(count) AS median_count,
    exact_sum(own.mean) / count(*) AS mean,
    list_stddev_samp(list(own.mean ORDER BY own.mean)) AS std
FROM own
GROUP BY concept
ORDER BY concept
