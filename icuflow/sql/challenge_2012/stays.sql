-- One row per record. Key: stay_id. A descriptor of -1 means unknown.
-- Times are nominal. The records end at hour 48, when every patient was still in the unit, so
-- outtime is that hour. The length of stay is the hospital's: the unit's is not published.
-- `survival` is the days from admission to death, or -1 if no death is recorded. A death before a
-- live discharge is a contradiction, and leaves the 30-day outcome unknown.
WITH descriptors AS (
    SELECT
        recordid,
        set_name,
        max(value) FILTER (parameter = 'Age' AND value >= 0) AS age,
        max(value) FILTER (parameter = 'ICUType') AS icu_type
    FROM raw_records
    GROUP BY recordid, set_name
)

SELECT
    recordid AS subject_id,
    recordid AS stay_id,
    recordid AS admission_id,
    TIMESTAMP '2100-01-01' AS intime,
    intime + to_hours(48) AS outtime,
    NULL::TIMESTAMP AS discharged_at,
    CASE "in-hospital_death" WHEN 1 THEN true WHEN 0 THEN false END AS died_in_hospital,
    NULL::BOOLEAN AS died_in_unit,
    CASE
        WHEN survival = -1 THEN CASE WHEN NOT died_in_hospital THEN false END
        WHEN NOT died_in_hospital AND survival < length_of_stay - 1 THEN NULL
        WHEN survival >= 0 THEN survival <= 30
    END AS died_in_30_days,
    CASE WHEN length_of_stay > 0 THEN length_of_stay::DOUBLE END AS length_of_stay_days,
    age,
    CASE icu_type
        WHEN 1 THEN 'coronary'
        WHEN 2 THEN 'cardiac_surgery'
        WHEN 3 THEN 'medical'
        WHEN 4 THEN 'surgical'
    END AS unit_type,
    set_name AS "group"
FROM descriptors
LEFT JOIN raw_outcomes USING (recordid)
ORDER BY stay_id
