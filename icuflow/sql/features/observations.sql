-- One row per value that was measured in a stay's window and known when the window ended.
-- Every representation is made from this table, so this is where the future is shut out.
-- An event filed under another stay is left out: its presence would reveal a readmission.
SELECT
    cohort.stay_id,
    events.concept,
    epoch(events.time - cohort.intime) / 3600 AS hours,
    events.value
FROM events
JOIN cohort USING (subject_id)
WHERE events.time BETWEEN cohort.intime AND cohort.predicted_at
    AND was_known(events.known_at, events.replaced_at, cohort.predicted_at)
    AND coalesce(events.stay_id = cohort.stay_id, true)
    AND events.concept IN (SELECT unnest($concepts))
ORDER BY ALL
