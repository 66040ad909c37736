-- Take back the start of a job that has children to wait for. $1 queue, $2 id, $3 token.
-- Also notify workers, as BullMQ does not when this frees a concurrency slot.
WITH uncounted AS (
  UPDATE job SET attempts_started = attempts_started - 1
  WHERE queue = $1 AND id = $2 AND lock_token = $3 AND pending_deps > 0 RETURNING 1
)
SELECT move_to_waiting_children($1, $2, $3), pg_notify('bullmq_jobs', $1) FROM (SELECT count(*) FROM uncounted) AS first
