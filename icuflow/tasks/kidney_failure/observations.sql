-- One row per daily value in a person's visits, with `visits` counted from their start, and one per
-- visit and condition: 1 if it counted on any day of that visit, or the number of admissions.
SELECT example, concept, (day - starts_on + 0.5) / $days_per_visit AS visits, value
FROM daily
JOIN examples USING (subject_id)
WHERE day BETWEEN starts_on AND predicted_on
UNION ALL
SELECT
    example,
    flag,
    visit + 0.5,
    CASE WHEN flag = 'admission' THEN count(first_day) ELSE least(count(first_day), 1) END
FROM examples
CROSS JOIN range($visits) AS v (visit)
CROSS JOIN unnest($flags::TEXT[]) AS f (flag)
LEFT JOIN conditions
    ON conditions.subject_id = examples.subject_id
    AND condition = flag
    AND first_day - starts_on < (visit + 1) * $days_per_visit
    AND last_day - starts_on >= visit * $days_per_visit
GROUP BY example, flag, visit
ORDER BY ALL
