-- One row per ICU admission, which ends at the person's next discharge from the unit. Key: stay_id,
-- the dataset's own if every admission has one.
-- A death may have only a date, so one by the day of the next hospital discharge is in hospital.
-- With no such discharge, the outcome is known only for a death by the day of leaving the unit.
WITH admitted AS (
    SELECT subject_id, time AS intime, min(stay_id) AS own_id
    FROM raw_marks
    WHERE role = 'icu_admission' AND time IS NOT NULL
    GROUP BY ALL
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
    SELECT admitted.*, unit.time AS outtime, hospital.time AS left_hospital_at
    FROM admitted
    ASOF LEFT JOIN (FROM raw_marks WHERE role = 'icu_discharge') AS unit
        ON admitted.subject_id = unit.subject_id AND intime < unit.time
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
        CASE
            WHEN died_at::DATE <= coalesce(left_hospital_at, outtime)::DATE THEN true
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
    CASE WHEN died_in_hospital AND (died_at > died_at::DATE OR left_hospital_at IS NULL)
        THEN least(died_at, left_hospital_at)
        ELSE left_hospital_at
    END AS discharged_at,
    died_in_hospital,
    died_in_hospital AND discharged_at <= outtime AS died_in_unit,
    NULL::BOOLEAN AS died_in_30_days,
    epoch(outtime - intime) / 86400 AS length_of_stay_days,
    date_sub('year', born_at, intime)::DOUBLE AS age,
    NULL::TEXT AS unit_type,
    "group"
FROM numbered
ORDER BY stay_id
