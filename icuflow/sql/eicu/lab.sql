-- One row per revision of a lab result, known from that revision until the next replaces it.
-- Revisions filed in the same minute that disagree are dropped, as in eicu-code's pivoted-lab.
-- A result past the assay's limit, and a few others, are only in the text column.
WITH results AS (
    SELECT *, coalesce(labresult, bound_in(labresulttext), number_in(labresulttext)) AS number FROM raw_lab
),

revisions AS (
    SELECT
        patientunitstayid,
        labname,
        labresultoffset,
        labresultrevisedoffset,
        min(number) AS result,
        min(number) <> max(number) AS is_disputed,
        count(*) AS readings,
        min(labmeasurenameinterface) AS hospitals_unit,
        lead(labresultrevisedoffset) OVER (
            PARTITION BY patientunitstayid, labname, labresultoffset
            ORDER BY labresultrevisedoffset
        ) AS next_revision
    FROM results
    GROUP BY patientunitstayid, labname, labresultoffset, labresultrevisedoffset
)

SELECT
    subject_id,
    stay_id,
    starts_at + to_minutes(labresultoffset) AS time,
    CASE WHEN labresultrevisedoffset IS NOT NULL
        THEN entered_at(unit_stays, labresultoffset, labresultrevisedoffset)
    END AS known_at,
    starts_at + to_minutes(next_revision) AS replaced_at,
    items.concept,
    in_clinical_units(result, items) AS value,
    CASE
        WHEN is_disputed THEN 'revisions disagree'
        WHEN regexp_matches(hospitals_unit, items.unless) THEN 'another scale'
    END AS problem,
    readings,
    items.item,
    items.priority
FROM revisions
JOIN items ON items.table = 'lab' AND items.item = labname
LEFT JOIN unit_stays USING (patientunitstayid)
