-- Returns how many jobs it has removed, and how many it has kept. A job that is being retried or removed is kept.
-- $1 queue, $2 state, $3 finished by, $4 added since, $5 how many to pass over, $6 how many at most.
WITH oldest AS (
  SELECT ctid FROM job
  WHERE queue = $1 AND state = $2::text::job_state AND state IN ('completed', 'failed') AND finished_at_ms <= $3
  ORDER BY finished_at_ms, seq OFFSET $5 LIMIT $6
), removed AS (
  DELETE FROM job WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM job
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM oldest)) AND added_at_ms >= $4 AND (parent_id IS NULL OR NOT EXISTS (
      SELECT FROM job_dependency WHERE child_queue = $1 AND child_id = job.id AND status IN ('pending', 'failed')
    ))
    FOR UPDATE SKIP LOCKED
  ))
  RETURNING 1
)
SELECT count(*), (SELECT count(*) FROM oldest) - count(*) FROM removed
