-- One row per order and concept, known from its start. A `BASE` row is the fluid that a drug is in.
SELECT
    subject_id,
    NULL::BIGINT AS stay_id,
    starttime AS time,
    starttime AS known_at,
    items.concept,
    items.flag AS value,
    CASE
        WHEN drug_type ILIKE 'base' OR is_local(route) THEN 'not for the whole body'
        WHEN stoptime < starttime THEN 'ends before it starts'
    END AS problem,
    coalesce(stoptime, expiry(starttime, items)) AS ends_at,
    true AS is_span
FROM raw_prescriptions
JOIN items ON items.table = 'prescriptions' AND items.item = drug
