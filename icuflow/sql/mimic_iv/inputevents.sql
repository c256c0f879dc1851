-- One row per infusion and concept, and one per stay, hour and concept for volumes.
-- A rate is known from its start. Its end and its amount are known only at the end, so a volume is
-- the rate times each hour's share, known when that hour ends. A bolus counts in the hour of its end.
WITH given AS (
    SELECT raw_inputevents.*, items, items.is_summed, lower(rateuom) AS given_unit
    FROM raw_inputevents
    JOIN items ON items.table = 'inputevents' AND try_cast(items.item AS BIGINT) = itemid
),

fluids AS (
    SELECT
        given.subject_id,
        stay_id,
        items.concept AS concept,
        intime,
        rate_in('ml/h', rate, given_unit, patientweight) AS hourly,
        amount * CASE lower(amountuom) WHEN 'ml' THEN 1 WHEN 'l' THEN 1000 END AS bolus,
        CASE
            WHEN ordercategoryname LIKE '16-%' THEN 'given before the stay'
            WHEN lower(amountuom) NOT IN ('ml', 'l') THEN 'no volume'
            WHEN endtime < starttime THEN 'ends before it starts'
        END AS problem,
        hourly IS NOT NULL AND problem IS NULL AS is_spread,
        epoch(CASE WHEN is_spread THEN starttime ELSE endtime END - intime) / 3600 AS since,
        least(epoch(endtime - intime) / 3600, since + 336) AS until
    FROM given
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
    items.concept AS concept,
    CASE WHEN items.is_flag THEN 1
        ELSE in_clinical_units(rate_in(lower(items.unit), rate, given_unit, patientweight), items)
    END AS value,
    CASE WHEN value IS NULL THEN CASE WHEN rate IS NULL THEN 'a bolus' ELSE 'unknown dose' END END AS problem,
    endtime AS ends_at,
    true AS is_span
FROM given
WHERE NOT is_summed
