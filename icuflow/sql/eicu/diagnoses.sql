-- One row per problem-list code and per item of past history, known when it was entered.
-- `icd9code` lists dotted codes of both versions. ICD-9 has digits, V and two digits, or E and three.
-- Entries expire before the person's next hospital stay, since the order of those is a guess.
WITH codes AS (
    SELECT patientunitstayid, diagnosisoffset, upper(trim(unnest(split(icd9code, ',')))) AS dotted
    FROM raw_diagnosis
),

entries AS (
    SELECT
        patientunitstayid,
        diagnosisoffset AS minute,
        CASE WHEN regexp_matches(dotted, '^(\d|E\d{3}|V\d\d(\.\d{1,2})?$)') THEN 'icd9' ELSE 'icd10' END
            AS system,
        replace(dotted, '.', '') AS code
    FROM codes
    UNION
    SELECT
        patientunitstayid,
        greatest(pasthistoryoffset, pasthistoryenteredoffset),
        'history',
        lower(pasthistorypath)
    FROM raw_pastHistory
)

SELECT
    subject_id,
    entered_at(unit_stays, minute, NULL) AS known_at,
    starts_at + INTERVAL 5 YEAR AS expires_at,
    system,
    code
FROM entries
JOIN unit_stays USING (patientunitstayid)
ORDER BY ALL
