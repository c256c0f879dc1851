-- One row per MEDS event of the people in `numbers`, with each person's static rows first.
-- `time` is when a value became known, so that no MEDS tool sees it early. The columns after
-- `numeric_value` keep what the standard has no place for. Values that were replaced later, such as
-- revised results, are written apart from the others.
WITH marks AS (
    SELECT subject_id, NULL::TIMESTAMP AS time, 'GENDER//' || upper(sex[1]) AS code FROM patients
    UNION
    SELECT subject_id, make_timestamp(birth_year, 1, 1, 0, 0, 0), 'MEDS_BIRTH'
    FROM patients WHERE birth_year IS NOT NULL
    UNION
    SELECT subject_id, born_at, 'MEDS_BIRTH' FROM shifts WHERE born_at IS NOT NULL
    UNION
    SELECT subject_id, died_at, 'MEDS_DEATH' FROM patients WHERE died_at IS NOT NULL
    UNION
    SELECT subject_id, discharged_at, 'HOSPITAL_DISCHARGE' FROM stays WHERE discharged_at IS NOT NULL
    UNION
    SELECT subject_id, outtime, 'ICU_DISCHARGE'
    FROM stays WHERE outtime IS NOT NULL AND unit_type IS DISTINCT FROM 'step_down'
    UNION
    SELECT subject_id, known_at, upper(system) || '//' || code FROM coded WHERE known_at IS NOT NULL
),

everything AS (
    FROM marks WHERE code IS NOT NULL
    UNION ALL BY NAME
    SELECT subject_id, intime AS time, concat_ws('//', 'ICU_ADMISSION', unit_type) AS code, stay_id
    FROM stays WHERE intime IS NOT NULL AND unit_type IS DISTINCT FROM 'step_down'
    UNION ALL BY NAME
    SELECT * EXCLUDE (time, known_at), known_at AS time, time AS measured_at, 'CONCEPT//' || concept AS code
    FROM events
),

chosen AS (
    FROM everything JOIN numbers USING (subject_id) WHERE (replaced_at IS NOT NULL) = $are_replaced
)

SELECT
    meds_id AS subject_id,
    coalesce(time + to_seconds(shift), time) AS time,
    code,
    value::FLOAT AS numeric_value,
    value AS exact_value,
    measured_at,
    CASE WHEN shift <> 0 THEN chosen.time END AS known_at,
    replaced_at,
    stay_id,
    chosen.subject_id AS source_subject_id
FROM chosen
ASOF LEFT JOIN shifts ON shifts.subject_id = chosen.subject_id AND chosen.time >= since
ORDER BY ALL NULLS FIRST
