-- One row per stay, hour and concept: the median of the monitor's valid five-minute readings, so
-- that counts and extremes compare with hourly charting. It is dated at the middle of its hour and
-- known at the end, whenever the last reading came. Invalid readings form a row of their own.
WITH hourly AS (
    SELECT
        patientunitstayid,
        floor(observationoffset / 60)::BIGINT AS hour,
        items.concept,
        is_valid(in_clinical_units(reading, items), items) AS is_valid,
        median(in_clinical_units(reading, items)) AS value,
        count(*) AS readings
    FROM raw_vitalPeriodic
    UNPIVOT (reading FOR item IN (COLUMNS(* EXCLUDE (patientunitstayid, observationoffset))))
        AS readings
    JOIN items ON items.table = 'vitalPeriodic' AND items.item = readings.item
    GROUP BY ALL
)

SELECT
    subject_id,
    stay_id,
    intime + to_minutes(60 * hour + 30) AS time,
    intime + to_hours(hour + 1) AS known_at,
    concept,
    value,
    CASE WHEN NOT is_valid THEN 'out of range' END AS problem,
    readings
FROM hourly
LEFT JOIN stays ON stay_id = patientunitstayid
