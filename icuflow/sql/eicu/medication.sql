-- One row per order and concept, known once both ordered and started. A stop at 0 stands for none.
SELECT
    subject_id,
    stay_id,
    starts_at + to_minutes(drugstartoffset) AS time,
    entered_at(unit_stays, drugstartoffset, drugorderoffset) AS known_at,
    items.concept,
    items.flag AS value,
    CASE
        WHEN drugordercancelled ILIKE 'yes' THEN 'cancelled'
        WHEN is_local(routeadmin) THEN 'not for the whole body'
        WHEN nullif(drugstopoffset, 0) < drugstartoffset THEN 'ends before it starts'
    END AS problem,
    coalesce(starts_at + to_minutes(nullif(drugstopoffset, 0)), expiry(time, items)) AS ends_at,
    true AS is_span
FROM raw_medication
JOIN items ON items.table = 'medication' AND items.item = drugname
LEFT JOIN unit_stays USING (patientunitstayid)
