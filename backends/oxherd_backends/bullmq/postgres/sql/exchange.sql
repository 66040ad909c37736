-- Finish jobs and take the next ones. A call with no id only takes one.
-- $1 queue, $2 calls, $3 now, $4 lock ms, $5 worker, $6 most bytes in a row, $7 the number of calls.
--
-- A batch leaves out a job whose row is locked or no longer ours: waiting for one row while holding
-- another would deadlock with BullMQ's check for stalled jobs, which updates all active rows.
WITH finished AS MATERIALIZED (
  SELECT n, token, next,
         CASE
           WHEN result IS NOT NULL THEN move_to_completed($1, id, token, result::jsonb, $3, remove, age, count)
           WHEN id IS NOT NULL THEN move_to_failed($1, id, token, reason, traces::jsonb, $3, remove, age, count)
         END,
         -- BullMQ sends no notification when a slot under the global concurrency limit is freed.
         CASE WHEN NOT next THEN
           (SELECT count(pg_notify('bullmq_jobs', $1)) FROM meta WHERE queue = $1 AND field = 'concurrency')
         END
  FROM jsonb_to_recordset($2) AS call (
    n int, id text, token text, next bool, result text, reason text, traces text, remove bool, age int, count int
  )
  WHERE $7 = 1 OR EXISTS (
    SELECT FROM job WHERE queue = $1 AND id = call.id AND lock_token = call.token FOR UPDATE SKIP LOCKED
  )
)
SELECT n, id, name,
       CASE WHEN size <= $6 THEN data END AS data,
       CASE WHEN size <= $6 THEN opts END,
       CASE WHEN size <= $6 THEN traces END,
       attempts_made, attempts_started, added_at_ms, deferred_failure, scheduler_id, stalled_count, shared_locks,
       CASE WHEN next AND id IS NULL THEN (
         -- The last field: jobs were ready, and yet none could be taken.
         SELECT (rate_limit_ttl, next_delay,
                 (SELECT true FROM job WHERE queue = $1 AND state = 'waiting' ORDER BY priority, seq LIMIT 1)
                 AND NOT EXISTS (SELECT FROM meta WHERE queue = $1 AND field = 'paused'))
         FROM next_signal($1, NULL, $3)
       ) END
-- The sort makes all jobs finish before the first fetch, so locks are taken in the same order as in a single call.
FROM (SELECT * FROM finished ORDER BY n) AS call
LEFT JOIN LATERAL (
  SELECT id, name, data::text, opts::text, stacktrace::text AS traces, attempts_made, attempts_started,
         added_at_ms, deferred_failure, scheduler_id, stalled_count,
         nullif(concat(parent_key, dedup_id), '') AS shared_locks
  FROM move_to_active($1, call.token, $4, $3, $5, NULL, NULL)
  WHERE call.next
  OFFSET 0
) AS taken ON true,
LATERAL (SELECT octet_length(data) + octet_length(opts) + coalesce(octet_length(traces), 0)) AS row (size)
