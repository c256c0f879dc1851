-- One row per reading of an infusion, and concept. The unit is at the end of the drug's name.
-- Many hospitals chart a drug twice, as a dose and in mL an hour, so the two are separate series.
WITH readings AS (
    SELECT
        *,
        regexp_extract(lower(drugname), '\(([^()]*)\)$', 1) AS given_unit,
        CASE WHEN drugrate ILIKE 'off' THEN 0 ELSE number_in(drugrate) END AS rate
    FROM raw_infusionDrug
),

weights AS (SELECT patientunitstayid, min(admissionweight) AS weight FROM raw_patient GROUP BY ALL)

SELECT
    subject_id,
    stay_id,
    starts_at + to_minutes(infusionoffset) AS time,
    entered_at(unit_stays, infusionoffset, NULL) AS known_at,
    items.concept,
    CASE WHEN is_flag THEN (rate > 0)::DOUBLE
        ELSE in_clinical_units(rate_in(lower(items.unit), rate, given_unit, CASE
            WHEN patientweight BETWEEN 20 AND 400 THEN patientweight ELSE weight
        END), items)
    END AS value,
    CASE WHEN drugrate IS NULL THEN 'marked as missing' WHEN value IS NULL AND rate > 0 THEN 'unknown dose' END
        AS problem,
    expiry(time, items) AS ends_at,
    CASE WHEN is_flag THEN drugname ELSE (rate_in(lower(items.unit), 1, given_unit, 80) IS NULL)::TEXT END AS series
FROM readings
JOIN items ON items.table = 'infusionDrug' AND items.item = drugname
LEFT JOIN weights USING (patientunitstayid)
LEFT JOIN unit_stays USING (patientunitstayid)
