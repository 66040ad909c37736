-- Recover stalled jobs in two passes, as BullMQ does: one marks a job, a renewal clears the mark, and the next pass
-- recovers a job that still has it. $1 queue, $2 now, $3 ms between passes, $4 the first lock to look at.
--
-- BullMQ's function updates every active row, so one row that a transaction has locked would stop it, and with it
-- the renewal of the rows that it has passed. This touches only the jobs whose locks are about to expire.
WITH our_turn AS (
  INSERT INTO meta (queue, field, value) SELECT $1::text, 'stalled-check', $2::bigint::text
  WHERE EXISTS (SELECT FROM job WHERE queue = $1 AND state = 'active' AND locked_until_ms BETWEEN $4 AND $2 + $3::bigint - 1)
  ON CONFLICT (queue, field) DO UPDATE SET value = excluded.value WHERE meta.value::bigint + $3 <= $2
  RETURNING 1
), lapsing AS MATERIALIZED (
  SELECT id, stalled_marked AND locked_until_ms < $2 AS is_stalled
  FROM job
  WHERE EXISTS (SELECT FROM our_turn) AND queue = $1 AND state = 'active' AND locked_until_ms BETWEEN $4 AND $2 + $3 - 1
  FOR NO KEY UPDATE SKIP LOCKED
), marked AS (
  UPDATE job SET stalled_marked = true
  FROM lapsing WHERE job.queue = $1 AND job.id = lapsing.id AND NOT is_stalled
), recovered AS (
  UPDATE job SET state = 'waiting', seq = nextval('job_seq'), stalled_count = stalled_count + 1,
         stalled_marked = false, lock_token = NULL, locked_until_ms = NULL
  FROM lapsing WHERE job.queue = $1 AND job.id = lapsing.id AND is_stalled
  RETURNING job.id
)
SELECT id, publish_event($1, 'stalled', jsonb_build_object('jobId', id)), pg_notify('bullmq_jobs', $1) FROM recovered
