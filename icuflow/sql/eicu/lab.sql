-- One row per revision of a lab result, known from that revision until the next replaces it.
-- Revisions filed in the same minute that disagree are dropped, as in eicu-code's pivoted-lab.
WITH revisions AS (
    SELECT
        patientunitstayid,
        labname,
        labresultoffset,
        labresultrevisedoffset,
        min(labresult) AS result,
        min(labresult) <> max(labresult) AS is_disputed,
        count(*) AS readings,
        lead(labresultrevisedoffset) OVER (
            PARTITION BY patientunitstayid, labname, labresultoffset
            ORDER BY labresultrevisedoffset
        ) AS next_revision
    FROM raw_lab
    GROUP BY patientunitstayid, labname, labresultoffset, labresultrevisedoffset
)

SELECT
    subject_id,
    stay_id,
    intime + to_minutes(labresultoffset) AS time,
    CASE WHEN labresultrevisedoffset IS NOT NULL
        THEN intime + to_minutes(greatest(labresultoffset, labresultrevisedoffset))
    END AS known_at,
    intime + to_minutes(next_revision) AS replaced_at,
    items.concept,
    in_clinical_units(result, items) AS value,
    CASE WHEN is_disputed THEN 'revisions disagree' END AS problem,
    readings
FROM revisions
JOIN items ON items.table = 'lab' AND items.item = labname
LEFT JOIN stays ON stay_id = patientunitstayid
