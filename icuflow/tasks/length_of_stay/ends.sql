-- One row per stay, with the hour at which the person left the unit or died.
SELECT
    stay_id,
    epoch(least(outtime, discharged_at) - intime) / 3600 AS event_hour,
    NULL::DOUBLE AS known_hour,
    true AS is_recorded,
    false AS is_settled,
    NULL::DOUBLE AS treated_hour
FROM stays
