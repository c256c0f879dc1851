-- One row per stay, time and concept whose values are summed, with the volumes of all its items.
-- A row that repeats another in item, time and value counts once. Under a bare date it may be a
-- second void of the same size, so there it counts again.
WITH distinct_rows AS (
    SELECT
        origin, subject_id, stay_id, time, known_at, replaced_at, concept, item, value, problem,
        coalesce(is_inflow AND value <> 0, false) AS is_inflow,
        sum(coalesce(readings, 1))::BIGINT AS behind,
        count(*) AS copies,
        CASE WHEN known_at = day_end(time) THEN copies ELSE 1 END AS counted
    FROM volume_readings
    GROUP BY origin, subject_id, stay_id, time, known_at, replaced_at, concept, item, value, problem, is_inflow
)

SELECT
    origin, subject_id, stay_id, time, known_at, replaced_at, concept, problem,
    exact_sum(value * counted) AS value,
    sum(behind - copies + counted)::BIGINT AS readings,
    bool_or(is_inflow) AS is_inflow
FROM distinct_rows
-- What is no volume stays apart, and does not spoil the others of its time.
GROUP BY origin, subject_id, stay_id, time, known_at, replaced_at, concept, problem,
    value IS NULL, value < 0 AND NOT is_inflow
UNION ALL BY NAME
SELECT origin, subject_id, concept, 'repeated' AS problem, copies - counted AS readings
FROM distinct_rows
WHERE copies > counted
