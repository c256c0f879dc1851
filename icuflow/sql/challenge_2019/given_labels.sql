-- One row per record and hour. The label is 1 from 6 hours before the onset, and empty if the file has none.
SELECT recordid AS stay_id, hour, (max(value) FILTER (parameter = 'SepsisLabel'))::TINYINT AS label
FROM raw_records
WHERE parameter IN ('ICULOS', 'SepsisLabel')
GROUP BY recordid, hour
ORDER BY ALL
