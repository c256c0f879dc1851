-- One row per entry of a volume, with the hours that it covers: those since the entry before, or
-- since admission. Where neither tells, it may be a day's total.
SELECT
    entries.*,
    CASE WHEN since < time THEN least(greatest(epoch(time - since) / 3600, 1), 24) ELSE 24 END
        AS hours_covered
FROM (
    SELECT
        entries.*,
        coalesce(
            max(time) FILTER (problem IS NULL) OVER (
                PARTITION BY entries.subject_id, stay_id, concept ORDER BY known_at, time
                RANGE UNBOUNDED PRECEDING EXCLUDE GROUP
            ),
            intime
        ) AS since
    FROM entries
    LEFT JOIN stays USING (stay_id)
) AS entries
