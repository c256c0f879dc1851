-- One row per record. Key: stay_id. Times are nominal, and `outtime` is only the record's end.
SELECT
    recordid AS subject_id,
    recordid AS stay_id,
    recordid AS admission_id,
    TIMESTAMP '2100-01-01' AS intime,
    intime + to_hours(max(hour)) AS outtime,
    NULL::TIMESTAMP AS discharged_at,
    NULL::BOOLEAN AS died_in_hospital,
    NULL::BOOLEAN AS died_in_unit,
    NULL::BOOLEAN AS died_in_30_days,
    NULL::DOUBLE AS length_of_stay_days,
    max(value) FILTER (parameter = 'Age') AS age,
    CASE 1
        WHEN max(value) FILTER (parameter = 'Unit1') THEN 'medical'
        WHEN max(value) FILTER (parameter = 'Unit2') THEN 'surgical'
    END AS unit_type,
    set_name AS "group"
FROM raw_records
GROUP BY recordid, set_name
ORDER BY stay_id
