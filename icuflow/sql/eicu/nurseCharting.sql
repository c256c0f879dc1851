-- One row per charted value and concept, known once it was entered.
-- Values are free text: a number, or a word that the concept's item gives a number for.
SELECT
    subject_id,
    stay_id,
    starts_at + to_minutes(nursingchartoffset) AS time,
    entered_at(unit_stays, nursingchartoffset, nursingchartentryoffset) AS known_at,
    items.concept,
    in_clinical_units(coalesce(words.number, number_in(nursingchartvalue)), items) AS value,
    items.item,
    items.priority
FROM raw_nurseCharting
JOIN items
    ON items.table = 'nurseCharting'
    AND items.item = nursingchartcelltypevallabel
    AND coalesce(items.label = nursingchartcelltypevalname, items.label IS NULL)
LEFT JOIN words
    ON words.item = items.item AND words.concept = items.concept::TEXT AND word = lower(nursingchartvalue)
LEFT JOIN unit_stays USING (patientunitstayid)
