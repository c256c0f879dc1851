-- One row per stay, for subgroups only. A person's first holds from the start.
SELECT
    subject_id,
    CASE WHEN intime > min(intime) OVER (PARTITION BY subject_id) THEN intime ELSE TIMESTAMP '0001-01-01' END AS since,
    ethnicity,
    insurance
FROM raw_patients
ORDER BY subject_id, since
