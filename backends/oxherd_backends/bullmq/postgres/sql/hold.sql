-- Renew the locks that are still ours, expired or not, and tell which of the other jobs exist.
-- $1 queue, $2 ids, $3 tokens, $4 stall notes, $5 until, $6 cancel prefix, $7 the stall note's key, $8 a cancelled job's
-- reason, $9 whether such a job's lock keeps its mark.
--
-- A row that another session has locked is left for the next renewal, so that it holds up no other job. No check
-- for stalled jobs can take it meanwhile. Time spent waiting for a lock on the table is added to $5.
WITH held AS (
  SELECT *, ARRAY[token, $6 || token, $6 || 'attempt:' || token] AS tokens
  FROM unnest($2::text[], $3::text[], $4::text[]) WITH ORDINALITY AS held (id, token, note, n)
), renewed AS (
  UPDATE job SET lock_token = CASE WHEN $9 AND before.lock_token = $6 || held.token THEN before.lock_token ELSE held.token END,
         stalled_marked = false,
         locked_until_ms = $5::bigint + (extract(epoch FROM clock_timestamp() - now()) * 1000)::bigint,
         opts = CASE WHEN held.note IS NULL THEN opts ELSE opts || jsonb_build_object($7::text, held.note) END
  FROM held, LATERAL (
    SELECT id, lock_token FROM job WHERE queue = $1 AND id = held.id AND lock_token = ANY (held.tokens)
    FOR NO KEY UPDATE SKIP LOCKED
  ) AS before
  WHERE job.queue = $1 AND job.id = before.id
  RETURNING held.n, CASE
    WHEN before.lock_token = $6 || held.token OR deferred_failure = $8 THEN 2 WHEN before.lock_token = held.token THEN 0 ELSE 4
  END AS answer
)
SELECT coalesce(
  answer, (SELECT CASE WHEN lock_token = ANY (held.tokens) THEN 0 ELSE 1 END FROM job WHERE queue = $1 AND id = held.id), 3
)
FROM held LEFT JOIN renewed USING (n) ORDER BY n
