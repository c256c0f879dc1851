-- One row per stay in intensive care or in a step-down unit. Key: stay_id, which is the
-- patientunitstayid of its first row. It ends as its last row does.
-- There is no time of death but the discharge. A unit death with a live discharge is unknown.
WITH last_rows AS (
    SELECT unit_stays.*, raw_patient.* EXCLUDE (patientunitstayid, age)
    FROM unit_stays
    JOIN raw_patient USING (patientunitstayid)
    QUALIFY row_number() OVER (
        PARTITION BY stay_id ORDER BY starts_at DESC, unitvisitnumber DESC, patientunitstayid DESC
    ) = 1
),

first_rows AS (
    SELECT stay_id, unit_stays.age, lower(unittype) AS unit
    FROM unit_stays
    JOIN raw_patient USING (patientunitstayid)
    WHERE patientunitstayid = stay_id
)

SELECT
    subject_id,
    stay_id,
    admission_id,
    intime,
    ends_at AS outtime,
    starts_at + to_minutes(CASE
        WHEN unitdischargestatus ILIKE 'expired' THEN least(unitdischargeoffset, hospitaldischargeoffset)
        ELSE hospitaldischargeoffset
    END) AS discharged_at,
    CASE
        WHEN hospitaldischargestatus ILIKE 'expired' THEN true
        WHEN hospitaldischargestatus ILIKE 'alive' AND (unitdischargestatus ILIKE 'expired') IS NOT true
            THEN false
    END AS died_in_hospital,
    unitdischargestatus ILIKE 'expired' AS died_in_unit,
    NULL::BOOLEAN AS died_in_30_days,
    epoch(ends_at - intime) / 86400 AS length_of_stay_days,
    first_rows.age,
    CASE
        WHEN is_step_down THEN 'step_down'
        WHEN unit = 'neuro icu' THEN 'neuro'
        WHEN unit IN ('csicu', 'cticu') THEN 'cardiac_surgery'
        WHEN unit IN ('cardiac icu', 'ccu-cticu') THEN 'coronary'
        WHEN unit = 'med-surg icu' THEN 'mixed'
        WHEN unit = 'micu' THEN 'medical'
        WHEN unit = 'sicu' THEN 'surgical'
    END AS unit_type,
    hospitalid::TEXT AS "group"
FROM last_rows
JOIN first_rows USING (stay_id)
ORDER BY stay_id
