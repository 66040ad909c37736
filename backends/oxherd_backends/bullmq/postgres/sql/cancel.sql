-- Mark a job's lock, if one of our workers holds it. A mark for the job outranks one for the attempt.
-- $1 queue, $2 id, $3 token prefix, $4 cancel prefix, $5 now, $6 whether only this attempt, $7 a cancelled job's reason.
UPDATE job SET lock_token = CASE
  -- The worker of a cancelled job may have taken the mark off, and be about to fail it.
  WHEN starts_with(lock_token, $4::text || $3::text) OR deferred_failure = $7 THEN lock_token
  ELSE $4 || CASE WHEN $6 THEN 'attempt:' ELSE '' END || substr(lock_token, strpos(lock_token, $3))
END,
-- If its worker dies, the next one fails the job without running it.
deferred_failure = CASE WHEN $6 THEN deferred_failure ELSE $7 END
WHERE queue = $1 AND id = $2 AND locked_until_ms >= $5
  AND (starts_with(lock_token, $3) OR starts_with(lock_token, $4))
RETURNING id
