-- One row per stay, with the hour of the death that counts. A live discharge settles that there is none.
SELECT
    stay_id,
    CASE WHEN died THEN epoch(coalesce(discharged_at, outtime) - intime) / 3600 END AS event_hour,
    NULL::DOUBLE AS known_hour,
    died IS NOT true OR event_hour IS NOT NULL AS is_recorded,
    died IS false AND coalesce(outtime, discharged_at) IS NOT NULL AS is_settled,
    NULL::DOUBLE AS treated_hour
FROM (SELECT *, CASE WHEN $outcome = 'icu' THEN died_in_unit ELSE died_in_hospital END AS died FROM stays)
