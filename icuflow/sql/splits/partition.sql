-- One row per person, with their split and fold. Key: subject_id.
-- People are ranked within their stratum by a seeded hash of their id, so row order does not
-- matter and new data moves few of them. Some may have a `given` split, by their group. The rest is
-- then divided between the other splits in the usual ratio, as `span` says.
WITH ranked AS (
    SELECT
        subject_id,
        given,
        (row_number() OVER (peers ORDER BY md5($seed::TEXT || ':' || subject_id)) - 0.5)
            / count(*) OVER peers * $span AS position
    FROM people
    WINDOW peers AS (PARTITION BY stratum, given)
)

SELECT
    subject_id,
    CASE
        WHEN given IS NOT NULL THEN given
        WHEN position < $train THEN 'train'
        WHEN position < $train + $validation THEN 'validation'
        ELSE 'test'
    END AS split,
    CASE split
        WHEN 'validation' THEN 0
        WHEN 'train' THEN 1 + floor(position / $train * ($folds - 1))
        ELSE -1
    END::TINYINT AS fold
FROM ranked
