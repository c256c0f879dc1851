-- One row per ICU stay, which ends at the person's next discharge from the unit. Key: stay_id, the
-- dataset's own if every admission has one. Where admissions have no id, one within an hour of a
-- discharge is a move between units, and continues the stay.
-- A death with a time is in hospital if it is by the next hospital discharge, and one with only a
-- date if it is by that day. With no such discharge, only a death by the time of leaving the unit
-- is known. A death before the admission is a contradiction, and leaves the outcome unknown.
WITH moves AS (
    SELECT subject_id, leaving.time AS left_at, arriving.time AS arrived_at
    FROM (FROM raw_marks WHERE role = 'icu_discharge') AS leaving
    JOIN (FROM raw_marks WHERE role = 'icu_admission' AND stay_id IS NULL) AS arriving USING (subject_id)
    WHERE arriving.time BETWEEN leaving.time AND leaving.time + INTERVAL 1 HOUR
        -- Not the admission that this very discharge ends.
        AND EXISTS (
            FROM raw_marks AS earlier
            WHERE role = 'icu_admission' AND earlier.subject_id = leaving.subject_id AND time < leaving.time
        )
),

admitted AS (
    SELECT subject_id, time AS intime, min(stay_id) AS own_id, min(split_part(code, '//', 2)) AS unit
    FROM raw_marks
    ANTI JOIN moves ON moves.subject_id = raw_marks.subject_id AND arrived_at = time
    WHERE role = 'icu_admission' AND time IS NOT NULL
    GROUP BY ALL
),

discharged AS (
    FROM raw_marks
    ANTI JOIN moves ON moves.subject_id = raw_marks.subject_id AND left_at = time
    WHERE role = 'icu_discharge'
),

lives AS (
    SELECT
        subject_id,
        min(time) FILTER (role = 'birth') AS born_at,
        min(time) FILTER (role = 'death') AS died_at,
        min(split) AS "group"
    FROM raw_marks
    GROUP BY subject_id
),

ended AS (
    SELECT admitted.*, leaving.time AS outtime, hospital.time AS left_hospital_at
    FROM admitted
    ASOF LEFT JOIN discharged AS leaving
        ON admitted.subject_id = leaving.subject_id AND intime < leaving.time
    ASOF LEFT JOIN (FROM raw_marks WHERE role = 'hospital_discharge') AS hospital
        ON admitted.subject_id = hospital.subject_id AND intime < hospital.time
),

numbered AS (
    SELECT
        *,
        CASE WHEN count(DISTINCT own_id) OVER () = count(*) OVER ()
            THEN own_id
            ELSE row_number() OVER (ORDER BY subject_id, intime)
        END AS stay_id,
        died_at > died_at::DATE AND died_at < day_end(died_at) AS is_timed,
        CASE
            WHEN CASE WHEN is_timed THEN died_at ELSE day_end(died_at) END < intime THEN NULL
            WHEN CASE WHEN is_timed THEN died_at ELSE died_at::DATE END
                <= coalesce(left_hospital_at, outtime) THEN true
            WHEN left_hospital_at IS NOT NULL THEN false
        END AS died_in_hospital
    FROM ended
    JOIN lives USING (subject_id)
)

SELECT
    subject_id,
    stay_id,
    stay_id AS admission_id,
    intime,
    outtime,
    CASE WHEN died_in_hospital AND (is_timed OR left_hospital_at IS NULL)
        THEN least(died_at, left_hospital_at)
        ELSE left_hospital_at
    END AS discharged_at,
    died_in_hospital,
    died_in_hospital AND discharged_at <= outtime AS died_in_unit,
    NULL::BOOLEAN AS died_in_30_days,
    epoch(outtime - intime) / 86400 AS length_of_stay_days,
    date_sub('year', born_at, intime)::DOUBLE AS age,
    unit_type_of(unit) AS unit_type,
    "group"
FROM numbered
ORDER BY stay_id
