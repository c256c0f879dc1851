-- One row per person, with their split and fold. Key: subject_id.
-- People are ranked within their stratum by a seeded hash of their id, so row order does not
-- matter and new data moves few of them. Given test groups, those groups are the test set, and
-- the rest is divided between training and validation in the usual ratio.
WITH ranked AS (
    SELECT
        subject_id,
        is_held_out,
        (row_number() OVER (peers ORDER BY md5($seed::TEXT || ':' || subject_id)) - 0.5)
            / count(*) OVER peers
            * CASE WHEN $has_test_groups THEN $train + $validation ELSE 1 END AS position
    FROM people
    WINDOW peers AS (PARTITION BY stratum, is_held_out)
)

SELECT
    subject_id,
    CASE
        WHEN $is_external THEN 'external'
        WHEN is_held_out THEN 'test'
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
