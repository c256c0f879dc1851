-- One row per stay whose hospital fills in a table, with the time from which we know that it does:
-- from the start if someone else there has a row in their first day, and else from the stay's own first.
WITH firsts AS (
    SELECT stay_id, min(entered_at(unit_stays, minute, NULL)) AS first_at, min(minute) AS minute
    FROM entries
    JOIN unit_stays USING (patientunitstayid)
    GROUP BY stay_id
),

hospitals AS (
    SELECT "group", min(subject_id) AS one, max(subject_id) AS another
    FROM stays
    JOIN firsts USING (stay_id)
    WHERE minute <= 1440
    GROUP BY "group"
)

SELECT stay_id, CASE WHEN one <> subject_id OR another <> subject_id THEN intime ELSE first_at END AS since
FROM stays
LEFT JOIN firsts USING (stay_id)
LEFT JOIN hospitals USING ("group")
WHERE since IS NOT NULL
