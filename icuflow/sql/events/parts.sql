-- One row per stay and value that a formula may use for it, with times in seconds since its start.
-- Beside the stay's own values, those are the week's results from anywhere, and what is filed under
-- no stay. Seconds are rounded up, so that nothing is known early.
WITH placed AS (
    SELECT
        list_position($parts::TEXT[]::concept_name[], concept) AS part,
        position,
        ceil(epoch(time - intime))::BIGINT AS measured,
        ceil(epoch(known_at - intime))::BIGINT AS known,
        coalesce(least(ceil(epoch(replaced_at - intime))::BIGINT, $never), $never) AS until,
        value,
        is_state
    FROM kept
    JOIN concepts USING (concept)
    JOIN shard_stays USING (subject_id)
    WHERE part IS NOT NULL
        AND (known_at > greatest(outtime, intime + INTERVAL 2 DAY) AND outtime IS NOT NULL) IS NOT true
        AND (kept.stay_id = shard_stays.stay_id OR CASE
            WHEN is_state THEN kept.stay_id IS NULL
            ELSE (kept.stay_id IS NULL OR is_lab) AND time >= intime - INTERVAL 7 DAY
        END)
)

SELECT * EXCLUDE (is_state)
FROM placed
WHERE greatest(abs(measured), abs(known)) <= $farthest
ORDER BY position, part, CASE WHEN is_state THEN known ELSE measured END, known, measured, value
