-- One row per concept and outcome: how many raw values were kept, or dropped for that reason.
SELECT concept::TEXT AS concept, coalesce(problem, 'kept') AS outcome, sum(readings)::BIGINT AS readings
FROM checked
GROUP BY checked.concept, problem
