-- One row per value of a code that is read. MEDS has one time for each, so it is known then.
SELECT
    subject_id,
    stay_id,
    time,
    known_at,
    replaced_at,
    concept::concept_name AS concept,
    in_clinical_units(value, raw_events) AS value
FROM raw_events
