-- One row per raw table, concept and fate: how many raw values were kept, or left out for that reason.
SELECT origin::TEXT AS origin, concept::TEXT AS concept, coalesce(problem, 'kept') AS fate, sum(readings)::BIGINT AS rows
FROM checked
GROUP BY checked.origin, checked.concept, problem
