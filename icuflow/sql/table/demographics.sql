-- One row per person, for subgroups only.
SELECT subject_id, TIMESTAMP '0001-01-01' AS since, ethnicity, insurance
FROM raw_patients
ORDER BY subject_id
