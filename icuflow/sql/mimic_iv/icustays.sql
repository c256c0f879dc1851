-- One row per stay, with the hours that the person had been in hospital when it began.
SELECT
    raw_icustays.subject_id,
    stay_id,
    intime AS time,
    intime AS known_at,
    items.concept,
    CASE WHEN admittime > intime THEN 0 ELSE epoch(intime - admittime) / 3600 END AS value
FROM raw_icustays
JOIN items ON items.table = 'icustays' AND items.item = 'intime'
LEFT JOIN (SELECT hadm_id, min(admittime) AS admittime FROM raw_admissions GROUP BY hadm_id) USING (hadm_id)
WHERE intime IS NOT NULL
