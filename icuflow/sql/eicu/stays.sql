-- One row per unit stay. Key: stay_id, which is eICU's patientunitstayid.
-- eICU has no dates, so times are nominal: a person's hospital stays start ten years apart, and
-- offsets place everything within each. Hospital stays are ordered by year, then age. Within a
-- year their order is unknowable; a hash decides, since ids say nothing and outcomes would leak.
-- There is no time of death but the discharge. A unit death with a live discharge is unknown.
WITH aged AS (
    SELECT *, CASE WHEN age LIKE '>%' THEN 91 ELSE try_cast(age AS DOUBLE) END AS age_years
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
        make_timestamp(2090 + 10 * position, 1, 1, 0, 0, 0) - to_minutes(hospitaladmitoffset)
            -- Keeps the visit order of two unit stays that start in the same minute.
            + to_seconds(least(coalesce(unitvisitnumber, 1) - 1, 59)) AS intime,
        lower(unitdischargestatus) = 'expired' AS died_in_unit,
        lower(unittype) AS unit
    FROM aged
    LEFT JOIN hospital_stays USING (uniquepid, patienthealthsystemstayid)
)

SELECT
    uniquepid AS subject_id,
    patientunitstayid AS stay_id,
    patienthealthsystemstayid AS admission_id,
    intime,
    intime + to_minutes(unitdischargeoffset) AS outtime,
    intime + to_minutes(CASE
        WHEN died_in_unit THEN least(unitdischargeoffset, hospitaldischargeoffset)
        ELSE hospitaldischargeoffset
    END) AS discharged_at,
    CASE
        WHEN lower(hospitaldischargestatus) = 'expired' THEN true
        WHEN lower(hospitaldischargestatus) = 'alive' AND died_in_unit IS NOT true THEN false
    END AS died_in_hospital,
    died_in_unit,
    NULL::BOOLEAN AS died_in_30_days,
    unitdischargeoffset / 1440 AS length_of_stay_days,
    age_years AS age,
    CASE
        WHEN unit = 'neuro icu' THEN 'neuro'
        WHEN unit IN ('csicu', 'cticu') THEN 'cardiac_surgery'
        WHEN unit IN ('cardiac icu', 'ccu-cticu') THEN 'coronary'
        WHEN unit = 'med-surg icu' THEN 'mixed'
        WHEN unit = 'micu' THEN 'medical'
        WHEN unit = 'sicu' THEN 'surgical'
    END AS unit_type,
    hospitalid::TEXT AS "group"
FROM placed
ORDER BY stay_id
