-- Renew the locks that are still ours, expired or not. $1 queue, $2 ids, $3 tokens, $4 until, $5 cancel prefix.
UPDATE job SET lock_token = held.token, locked_until_ms = $4, stalled_marked = false
FROM unnest($2::text[], $3::text[]) AS held (id, token),
LATERAL (
  SELECT id, lock_token FROM job
  WHERE queue = $1 AND id = held.id AND lock_token IN (held.token, $5 || held.token) FOR NO KEY UPDATE
) AS before
WHERE job.queue = $1 AND job.id = before.id
RETURNING job.id, held.token, before.lock_token <> held.token
