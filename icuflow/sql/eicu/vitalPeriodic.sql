-- One row per stay, hour and concept: the median of the monitor's valid five-minute readings, so
-- that counts and extremes compare with hourly charting. It is dated at the middle of its hour and
-- known at the end, whenever the last reading came. Invalid readings form a row of their own.
WITH placed AS (
    SELECT
        raw_vitalPeriodic.* EXCLUDE (patientunitstayid, observationoffset),
        stay_id,
        floor((observationoffset + epoch(starts_at - intime) / 60) / 60)::BIGINT AS hour,
        CASE WHEN observationoffset < 0 THEN known_from END AS known_from
    FROM raw_vitalPeriodic
    LEFT JOIN unit_stays USING (patientunitstayid)
),

hourly AS (
    SELECT
        stay_id,
        hour,
        known_from,
        items.concept,
        items.priority,
        is_valid(in_clinical_units(reading, items), items) AS is_valid,
        median(in_clinical_units(reading, items)) AS value,
        count(*) AS readings
    FROM placed
    UNPIVOT (reading FOR item IN (COLUMNS(* EXCLUDE (stay_id, hour, known_from)))) AS readings
    JOIN items ON items.table = 'vitalPeriodic' AND items.item = readings.item
    GROUP BY ALL
)

SELECT
    subject_id,
    stay_id,
    intime + to_minutes(60 * hour + 30) AS time,
    greatest(intime + to_hours(hour + 1), known_from) AS known_at,
    concept,
    value,
    CASE WHEN NOT is_valid THEN 'out of range' END AS problem,
    readings,
    priority
FROM hourly
LEFT JOIN stays USING (stay_id)
