-- Have jobs fail without running, should a worker take them. Running jobs and those of a schedule are left out.
-- Returns the others, whether each has started before, and whether it has logs or children.
-- $1 queues, $2 ids, $3 now, $4 the reason, $5 whether to cancel.
--
-- A cancel leaves finished jobs out too. A job that it will not remove goes to the front of its queue, to fail soon.
WITH chosen AS MATERIALIZED (
  SELECT found.*, $5 AND has_started AND state <> 'waiting' AS is_hurried
  FROM unnest($1::text[], $2::text[]) AS wanted (queue, id), LATERAL (
    SELECT queue, id, state, locked_until_ms, scheduler_id, processed_at_ms IS NOT NULL AS has_started
    FROM job WHERE queue = wanted.queue AND id = wanted.id OFFSET 0 FOR NO KEY UPDATE
  ) AS found
  WHERE scheduler_id IS NULL
    AND CASE WHEN $5 THEN state IN ('waiting', 'delayed', 'waiting-children') ELSE locked_until_ms > $3 IS NOT TRUE END
), barred AS (
  UPDATE job SET deferred_failure = $4,
         state = CASE WHEN is_hurried THEN 'waiting' ELSE job.state END,
         seq = CASE WHEN is_hurried THEN -nextval('job_seq') ELSE seq END
  FROM chosen WHERE job.queue = chosen.queue AND job.id = chosen.id
)
SELECT queue, id, has_started,
       (SELECT true FROM job_dependency WHERE parent_queue = chosen.queue AND parent_id = chosen.id LIMIT 1)
       OR (SELECT true FROM job_log WHERE queue = chosen.queue AND job_id = chosen.id LIMIT 1),
       CASE WHEN is_hurried THEN publish_event(queue, 'waiting', jsonb_build_object('jobId', id, 'prev', state)) END,
       CASE WHEN is_hurried THEN pg_notify('bullmq_jobs', queue) END
FROM chosen
