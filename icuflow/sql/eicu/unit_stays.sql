-- One row per row of eICU's `patient`, with the stay that it is part of. Key: patientunitstayid.
-- eICU has no dates, so times are nominal: a person's hospital stays start ten years apart, and
-- offsets place everything within each. Hospital stays are ordered by year, then age. Within a
-- year their order is unknowable; a hash decides, since ids say nothing and outcomes would leak.
-- A move from one ICU to another starts a new row. Rows at most an hour apart are one stay.
-- What is filed under a later row is known only from that row's start: else it would reveal the move.
WITH aged AS (
    SELECT
        *,
        CASE WHEN age LIKE '>%' THEN 91 ELSE try_cast(age AS DOUBLE) END AS age_years,
        coalesce(unitstaytype ILIKE 'stepdown%', false) AS is_step_down
    FROM raw_patient
),

hospital_stays AS (
    SELECT
        uniquepid,
        patienthealthsystemstayid,
        row_number() OVER (
            PARTITION BY uniquepid
            ORDER BY min(hospitaldischargeyear), min(age_years), md5(patienthealthsystemstayid::TEXT)
        ) AS position
    FROM aged
    GROUP BY uniquepid, patienthealthsystemstayid
),

placed AS (
    SELECT
        aged.*,
        make_timestamp(2090 + 10 * position, 1, 1, 0, 0, 0) - to_minutes(hospitaladmitoffset) AS starts_at,
        starts_at + to_minutes(unitdischargeoffset) AS ends_at
    FROM aged
    LEFT JOIN hospital_stays USING (uniquepid, patienthealthsystemstayid)
),

compared AS (
    SELECT
        *,
        NOT is_step_down AND coalesce(
            starts_at <= lag(ends_at) OVER same_care + INTERVAL 1 HOUR,
            unitstaytype ILIKE 'transfer' AND row_number() OVER same_care > 1,
            false
        ) AS continues
    FROM placed
    WINDOW same_care AS (
        PARTITION BY uniquepid, patienthealthsystemstayid, is_step_down
        ORDER BY starts_at, unitvisitnumber, patientunitstayid
    )
),

numbered AS (
    SELECT
        *,
        sum((NOT continues)::INTEGER) OVER (
            PARTITION BY uniquepid, patienthealthsystemstayid, is_step_down
            ORDER BY starts_at, unitvisitnumber, patientunitstayid
        ) AS spell
    FROM compared
)

SELECT
    patientunitstayid,
    uniquepid AS subject_id,
    first(patientunitstayid) OVER spells AS stay_id,
    patienthealthsystemstayid AS admission_id,
    first(starts_at) OVER spells AS intime,
    starts_at,
    ends_at,
    CASE WHEN starts_at > min(starts_at) OVER (PARTITION BY uniquepid, admission_id) THEN starts_at END
        AS known_from,
    is_step_down,
    age_years AS age
FROM numbered
WINDOW spells AS (
    PARTITION BY uniquepid, patienthealthsystemstayid, is_step_down, spell
    ORDER BY starts_at, unitvisitnumber, patientunitstayid
)
ORDER BY patientunitstayid
