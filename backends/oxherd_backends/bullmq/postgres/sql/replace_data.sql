-- Replace a job's data, unless the job has been started again. $1 queue, $2 id, $3 data, $4 token, $5 starts.
UPDATE job SET data = $3::text::jsonb
WHERE queue = $1 AND id = $2 AND attempts_started = $5 AND (right(lock_token, length($4::text)) = $4) IS NOT FALSE
RETURNING 1
