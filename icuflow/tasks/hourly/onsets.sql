-- One row per stay: when the concept first crossed the bound, and when that was first known. A value that
-- was revised away is no onset. A state must be recorded for the stay, and a measurement for the source.
-- `treated_hour` is that of the first antibiotic or culture, for stays where those are recorded.
WITH rows AS (
    SELECT
        stays.stay_id,
        concept,
        value,
        replaced_at,
        epoch(time - intime) / 3600 AS hour,
        epoch(known_at - intime) / 3600 AS filed_hour,
        concept = $concept AND coalesce(value >= $at_least::DOUBLE, value < $below::DOUBLE) AS crosses
    FROM events
    JOIN stays USING (subject_id)
    WHERE (concept = $concept OR concept IN (SELECT unnest($responses::TEXT[])))
        AND coalesce(events.stay_id = stays.stay_id, time >= intime - to_seconds(3600 * $look_back_hours))
        AND (time > outtime) IS NOT true
)

SELECT
    stay_id,
    min(hour) FILTER (crosses AND replaced_at IS NULL) AS event_hour,
    min(filed_hour) FILTER (crosses) AS known_hour,
    count(value) FILTER (concept = $concept) > 0
        OR (NOT $is_state AND EXISTS (FROM rows WHERE concept = $concept)) AS is_recorded,
    NULL::BOOLEAN AS is_settled,
    min(CASE WHEN value > 0 THEN hour ELSE 'infinity' END) FILTER (concept <> $concept) AS treated_hour
FROM stays
LEFT JOIN rows USING (stay_id)
GROUP BY stay_id
