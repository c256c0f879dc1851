-- One row per infusion and concept, and one per stay, hour and concept for volumes.
-- A rate is known from its start. Its end and its amount are known only at the end, so a volume is
-- the rate times each hour's share, known when that hour ends. A bolus counts in the hour of its end.
WITH given AS NOT MATERIALIZED (
    SELECT raw_inputevents.*, items.concept, items.is_summed, items.is_flag, items.unit, items.scale
    FROM raw_inputevents
    JOIN items ON items.table = 'inputevents' AND try_cast(items.item AS BIGINT) = itemid
),

-- Units are parsed once for each weight, not for each row. The million keeps the factor's digits.
factors AS (
    SELECT *, rate_in(wanted, 1e6, lower(rateuom), patientweight) / 1e6 AS factor
    FROM (
        SELECT DISTINCT concept, CASE WHEN is_summed THEN 'ml/h' ELSE lower(unit) END AS wanted, rateuom, patientweight
        FROM given
    )
),

converted AS NOT MATERIALIZED (
    SELECT given.*, CASE WHEN rate = 0 THEN 0 ELSE round(rate * factor * scale, 8) END AS our_rate
    FROM given
    JOIN factors
        ON factors.concept = given.concept
        AND factors.rateuom IS NOT DISTINCT FROM given.rateuom
        AND factors.patientweight IS NOT DISTINCT FROM given.patientweight
),

fluids AS (
    SELECT
        converted.subject_id,
        stay_id,
        concept,
        intime,
        our_rate AS hourly,
        amount * CASE lower(amountuom) WHEN 'ml' THEN 1 WHEN 'l' THEN 1000 END AS bolus,
        CASE
            WHEN ordercategoryname LIKE '16-%' THEN 'given before the stay'
            WHEN lower(amountuom) NOT IN ('ml', 'l') THEN 'no volume'
            WHEN endtime < starttime THEN 'ends before it starts'
        END AS problem,
        hourly IS NOT NULL AND problem IS NULL AS is_spread,
        epoch(CASE WHEN is_spread THEN starttime ELSE endtime END - intime) / 3600 AS since,
        least(epoch(endtime - intime) / 3600, since + 336) AS until
    FROM converted
    LEFT JOIN stays USING (stay_id)
    WHERE is_summed
),

hours AS (
    SELECT
        *,
        unnest(CASE WHEN is_spread AND until > since
            THEN range(floor(since)::BIGINT, ceil(until)::BIGINT)
            ELSE [floor(since)::BIGINT]
        END) AS hour
    FROM fluids
),

shares AS (
    SELECT
        *,
        CASE WHEN is_spread THEN hourly * (least(until, hour + 1) - greatest(since, hour)) ELSE bolus END AS volume
    FROM hours
)

SELECT
    subject_id,
    stay_id,
    intime + to_minutes(60 * hour + 30) AS time,
    intime + to_hours(hour + 1) AS known_at,
    concept,
    exact_sum(volume) AS value,
    problem,
    count(*) FILTER (hour IS NOT DISTINCT FROM floor(since)) AS readings
FROM shares
GROUP BY subject_id, stay_id, intime, hour, concept, problem, volume >= 0
UNION ALL BY NAME
SELECT
    subject_id,
    stay_id,
    starttime AS time,
    starttime AS known_at,
    concept,
    CASE WHEN is_flag THEN 1 ELSE our_rate END AS value,
    CASE WHEN value IS NULL THEN CASE WHEN rate IS NULL THEN 'a bolus' ELSE 'unknown dose' END END AS problem,
    endtime AS ends_at,
    true AS is_span
FROM converted
WHERE NOT is_summed
