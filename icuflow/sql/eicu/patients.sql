-- One row per person. Key: subject_id, which is eICU's uniquepid.
-- A sex that differs between stays is taken from the earliest, which cannot be future knowledge.
SELECT
    subject_id,
    first(CASE lower(gender) WHEN 'female' THEN 'female' WHEN 'male' THEN 'male' END
        ORDER BY intime, stay_id) AS sex,
    NULL::BIGINT AS birth_year,
    first("group" ORDER BY intime, stay_id) AS "group",
    NULL::TIMESTAMP AS failed_at,
    NULL::TIMESTAMP AS followed_until,
    min(discharged_at) FILTER (died_in_hospital) AS died_at
FROM stays
JOIN raw_patient ON patientunitstayid = stay_id
GROUP BY subject_id
ORDER BY subject_id
