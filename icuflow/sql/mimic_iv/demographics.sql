-- One row per hospital admission, for subgroups only: these are never inputs.
SELECT
    subject_id,
    admittime AS since,
    CASE
        WHEN regexp_matches(race, '(?i)^(white|portuguese)') THEN 'White'
        WHEN race ILIKE 'black%' THEN 'Black'
        WHEN regexp_matches(race, '(?i)^(hispanic|south american)') THEN 'Hispanic'
        WHEN race ILIKE 'asian%' THEN 'Asian'
        WHEN NOT regexp_matches(race, '(?i)^(unknown|unable|patient declined)') THEN 'Other'
    END AS ethnicity,
    insurance
FROM raw_admissions
ORDER BY ALL
