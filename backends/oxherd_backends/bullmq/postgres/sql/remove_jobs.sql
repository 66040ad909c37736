-- Remove jobs without their children, and return how many went. Running jobs and those of a schedule stay.
-- $1 queues, $2 ids, $3 now, $4 'any', 'unstarted' or the state that they must be in, $5 whether parents go on without them,
-- $6 a cancelled job's reason.
--
-- A parent that outlives a cancel can be retried by hand, and must not wait for a child that is gone. Until then it is barred.
--
-- BullMQ's `remove` checks a job before it locks it, so it can delete one that a worker has just taken.
WITH removed AS (
  DELETE FROM job USING unnest($1::text[], $2::text[]) AS wanted (queue, id)
  WHERE job.queue = wanted.queue AND job.id = wanted.id
    -- Written so that the plan cannot use a partial index.
    AND CASE
      WHEN scheduler_id IS NOT NULL OR locked_until_ms > $3::bigint THEN false
      WHEN $4::text = 'unstarted' THEN processed_at_ms IS NULL
      ELSE $4 IN ('any', state::text)
    END
  RETURNING job.queue, job.id, job.dedup_id, job.parent_id
), unlinked AS (
  DELETE FROM job_dependency
  WHERE ctid = ANY (ARRAY(
    SELECT link.ctid FROM removed,
    LATERAL (SELECT ctid FROM job_dependency WHERE child_queue = removed.queue AND child_id = removed.id OFFSET 0) AS link
    WHERE ($5 OR $4 = 'unstarted') AND removed.parent_id IS NOT NULL
  )) AND status::text = 'pending'
  RETURNING parent_queue, parent_id
), parents AS (
  -- Update by key, not by ctid, since a worker may be updating the same parent, which moves its row.
  UPDATE job SET pending_deps = greatest(pending_deps - lost.children, 0),
         deferred_failure = CASE
           WHEN NOT $5 AND state IN ('waiting', 'delayed', 'waiting-children') THEN $6::text ELSE deferred_failure
         END
  FROM (SELECT parent_queue, parent_id, count(*) FROM unlinked GROUP BY 1, 2) AS lost (queue, id, children)
  WHERE job.queue = lost.queue AND job.id = lost.id
  RETURNING job.queue, job.id, job.pending_deps
)
SELECT (SELECT count(*) FROM removed),
       (SELECT count(dedup_on_removal(queue, id, dedup_id)) FROM removed WHERE dedup_id IS NOT NULL),
       (SELECT count(move_parent_to_wait(queue, id, $3)) FROM parents WHERE pending_deps = 0 AND $5),
       -- Whoever waits for a result looks again.
       (SELECT count(pg_notify('bullmq_events', queue)) FROM (SELECT DISTINCT queue FROM removed) AS changed)
