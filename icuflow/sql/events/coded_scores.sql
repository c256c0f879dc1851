-- One row per stay and score, from the diagnoses known by some hour of the stay. Someone with no
-- diagnosis on record has no row: that is not the same as having no disease.
WITH diseases AS (
    SELECT
        stays.subject_id,
        stay_id,
        scores.concept,
        intime + to_seconds(3600 * hours) AS moment,
        coalesce(max(points), 0) AS points
    FROM stays
    CROSS JOIN scores
    JOIN diagnoses
        ON diagnoses.subject_id = stays.subject_id
        AND was_known(known_at, expires_at, intime + to_seconds(3600 * hours))
    LEFT JOIN matches
        ON matches.concept = scores.concept AND matches.system = diagnoses.system AND matches.code = diagnoses.code
    GROUP BY stays.subject_id, stay_id, scores.concept, moment, disease
)

SELECT subject_id, stay_id, moment AS time, moment AS known_at, concept, sum(points) AS value
FROM diseases
GROUP BY ALL
