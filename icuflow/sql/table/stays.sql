-- One row per stay, which begins at `intime` or else at its first event. Key: stay_id.
SELECT
    subject_id,
    stay_id,
    stay_id AS admission_id,
    coalesce(raw_patients.intime, first_event) AS intime,
    raw_patients.outtime,
    discharged AS discharged_at,
    died AS died_in_hospital,
    NULL::BOOLEAN AS died_in_unit,
    NULL::BOOLEAN AS died_in_30_days,
    epoch(raw_patients.outtime - raw_patients.intime) / 86400 AS length_of_stay_days,
    age,
    NULL::TEXT AS unit_type,
    "group"
FROM raw_patients
LEFT JOIN (SELECT stay_id, min(time) AS first_event FROM raw_events GROUP BY stay_id) USING (stay_id)
ORDER BY stay_id
