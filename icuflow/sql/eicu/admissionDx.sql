-- One row per answer about the admission, and concept. It holds from the start, once it is entered.
SELECT
    subject_id,
    stay_id,
    least(starts_at, starts_at + to_minutes(admitdxenteredoffset)) AS time,
    entered_at(unit_stays, admitdxenteredoffset, NULL) AS known_at,
    items.concept,
    items.flag AS value
FROM raw_admissionDx
JOIN items ON items.table = 'admissionDx' AND items.item = admitdxpath
LEFT JOIN unit_stays USING (patientunitstayid)
