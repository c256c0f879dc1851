-- One row per value of a code that is read, in our unit. MEDS has one time for each, so it is known
-- then, or at the end of its day if all of its concept's times are midnight.
-- MEDS does not link a blood gas to its specimen, so the nearest type within 15 minutes counts.
WITH venous AS (
    SELECT gas.meds_id, gas.time, first(specimen.known_at ORDER BY specimen.is_venous DESC, specimen.time) AS typed_at,
        bool_or(specimen.is_venous) AS is_venous
    FROM (SELECT DISTINCT meds_id, time FROM raw_events WHERE arterial_only) AS gas
    JOIN (FROM raw_events WHERE is_venous IS NOT NULL) AS specimen
        ON gas.meds_id = specimen.meds_id AND abs(epoch(gas.time - specimen.time)) <= 900
    GROUP BY gas.meds_id, gas.time, abs(epoch(gas.time - specimen.time))
    QUALIFY row_number() OVER (PARTITION BY gas.meds_id, gas.time ORDER BY abs(epoch(gas.time - specimen.time))) = 1
)

SELECT
    raw_events.origin::origin_name AS origin,
    subject_id,
    stay_id,
    raw_events.time,
    CASE WHEN series.has_clock THEN known_at ELSE greatest(known_at, day_end(raw_events.time)) END
        AS known_at,
    CASE WHEN arterial_only AND venous.is_venous THEN typed_at ELSE replaced_at END AS replaced_at,
    raw_events.concept::concept_name AS concept,
    coalesce(
        in_clinical_units(in_our_unit(raw_events.value, series), raw_events),
        CASE WHEN is_treatment AND is_flag THEN 1 END
    ) AS value,
    CASE
        WHEN arterial_only AND venous.is_venous AND typed_at <= known_at THEN 'venous'
        WHEN says_neither THEN 'says neither'
    END AS problem,
    ends_at,
    is_span,
    item,
    scale < 0 AS is_inflow
FROM raw_events
JOIN series ON series.concept = raw_events.concept AND series.unit IS NOT DISTINCT FROM raw_events.unit
JOIN concepts ON concepts.concept::TEXT = raw_events.concept
LEFT JOIN venous USING (meds_id, time)
