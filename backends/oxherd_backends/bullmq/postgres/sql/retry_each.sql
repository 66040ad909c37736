-- Retry finished jobs, and reset their attempts. $1 queue, $2 ids, $3 their state.
--
-- BullMQ takes one off a parent's count for any child that completes. If the parent has already gone on without that
-- child, it would start before its other children have finished. So it waits again for a child whose failure it had
-- ignored, as on Redis, and a child that it had dropped loses its parent.
WITH failed AS MATERIALIZED (
  SELECT found.*, (SELECT status FROM job_dependency WHERE child_queue = $1 AND child_id = found.id LIMIT 1)
  FROM unnest($2::text[]) AS wanted (id), LATERAL (
    SELECT id, state, parent_id FROM job WHERE queue = $1 AND id = wanted.id OFFSET 0 FOR UPDATE
  ) AS found
  WHERE state::text = $3 AND parent_id IS NOT NULL
), awaited AS (
  -- reprocess_job turns this status into 'pending', and counts the child.
  UPDATE job_dependency SET status = 'failed' FROM failed
  WHERE child_queue = $1 AND child_id = failed.id AND failed.status = 'ignored' AND $3 = 'failed'
  RETURNING 1
), dropped AS (
  UPDATE job SET parent_queue = NULL, parent_id = NULL, parent_key = NULL FROM failed
  WHERE job.queue = $1 AND job.id = failed.id AND failed.status IS NULL
  RETURNING 1
)
SELECT reprocess_job($1, id, $3, false, true, true) FROM unnest($2::text[]) AS id
WHERE (SELECT count(*) FROM awaited) + (SELECT count(*) FROM dropped) >= 0
