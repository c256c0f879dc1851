-- One row per person, day and concept. Key: those three.
-- A value belongs to the day on which it became known, so a day's row is the same from every later
-- origin, and windows can share it. A value filed days late no longer describes that day.
-- A `record` is a person's run of days with no gap of over two years; nothing carries across one.
WITH filed AS (
    SELECT
        events.subject_id,
        known_at::DATE AS day,
        concept,
        aggregated(coalesce(aggregate, $other_aggregate), value, time) AS value,
        max(age_at(time, birth_year, stays.age))::DOUBLE AS age
    FROM events
    JOIN patients USING (subject_id)
    LEFT JOIN stays USING (stay_id)
    LEFT JOIN aggregates USING (concept)
    WHERE concept IN (SELECT unnest($concepts))
        AND events.subject_id IN (FROM candidates)
        AND events.subject_id BETWEEN $first_person AND $last_person
        AND value IS NOT NULL
        AND known_at::DATE - time::DATE <= $most_days_late
        AND was_known(known_at, replaced_at, day_end(known_at))
    GROUP BY events.subject_id, day, concept, aggregate
),

starts AS (
    SELECT subject_id, day
    FROM (SELECT DISTINCT subject_id, day FROM filed)
    QUALIFY coalesce(day - lag(day) OVER (PARTITION BY subject_id ORDER BY day) > 730, true)
),

records AS (
    SELECT *, row_number() OVER (ORDER BY subject_id, day) + $last_record AS record FROM starts
)

SELECT filed.*, record, filed.day - records.day AS day_of_record
FROM filed
ASOF JOIN records ON filed.subject_id = records.subject_id AND filed.day >= records.day
ORDER BY record, day_of_record, concept
