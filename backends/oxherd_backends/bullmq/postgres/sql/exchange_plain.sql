-- Complete plain jobs and take one for each, as a set. It stores what BullMQ's functions would.
-- $1 to $6 are as in exchange.sql, and so are the rows. A call with no id only takes a job.
-- $7 to $9 are a `Start` of bookmarks.py: where to look for waiting jobs, delayed jobs and locks.
-- With bookmarks, each row also has its job's place in the queue, and the first answer has a `Sighting`. Whether there are
-- any is written into the text, so that the plan for a worker without them has none of those steps.
--
-- A call that gets no row is left for exchange.sql: its job is in a flow, deduplicated, locked or no longer ours.
-- There is no row at all while the queue is paused or has a delayed job that is due. Otherwise there is at least one,
-- which may be empty. The first part is within_limits.sql or without_limits.sql, and refers to later ones.
-- Events are trimmed by trim_queue_events.sql.
-- Rows are written by ctid. One that has changed since the statement began is then not found, and is left too.
WITH RECURSIVE
{limits},
next_due AS MATERIALIZED (
  SELECT process_at_ms FROM job
  WHERE queue = (SELECT $1::text) AND state = 'delayed' AND process_at_ms >= (SELECT $8::bigint)
  ORDER BY process_at_ms LIMIT 1
), usual AS MATERIALIZED (
  -- In Node's later schemas, obliterate waits for this lock.
  SELECT pg_advisory_xact_lock_shared(hashtext('bullmq:finalization'), hashtext($1::text))
  WHERE CASE WHEN (TABLE may_run) THEN (TABLE next_due) <= $3::bigint IS NOT TRUE END
), calls AS MATERIALIZED (
  SELECT * FROM jsonb_to_recordset($2) AS call (
    n int, id text, token text, result text, remove bool, age int, count int, owes_drained bool
  )
), held AS MATERIALIZED (
  SELECT call.*, found.ctid AS place
  FROM calls AS call,
  LATERAL (
    SELECT ctid, state, lock_token, parent_id, dedup_id FROM job
    WHERE queue = (SELECT $1) AND id = call.id AND lock_token = call.token
    OFFSET 0 FOR UPDATE SKIP LOCKED  -- the offset keeps the planner on the primary key
  ) AS found
  WHERE EXISTS (SELECT FROM usual) AND state = 'active' AND parent_id IS NULL AND dedup_id IS NULL
    AND (SELECT true FROM job_dependency WHERE parent_queue = (SELECT $1) AND parent_id = call.id LIMIT 1) IS NULL
), removed AS (
  DELETE FROM job USING held WHERE job.ctid = place AND remove RETURNING held.*
), kept AS (
  UPDATE job
  SET state = 'completed', return_value = result::jsonb, finished_at_ms = $3, lock_token = NULL,
      locked_until_ms = NULL, attempts_made = attempts_made + 1
  FROM held WHERE job.ctid = place AND remove IS NULL RETURNING held.*
), answered AS MATERIALIZED (
  SELECT *, row_number() OVER (ORDER BY n) AS turn
  FROM (
    TABLE removed UNION ALL TABLE kept
    UNION ALL SELECT *, NULL FROM calls WHERE id IS NULL AND EXISTS (SELECT FROM usual)
  ) AS any_call
), in_order AS MATERIALIZED (
  -- This is read only as far as it is needed. A scan stops at a last seq only within a single priority.
  -- The limits make the planner choose the index that is in order.
  SELECT place FROM jsonb_array_elements((SELECT $7::jsonb)) AS span, LATERAL (
    (SELECT ctid FROM job WHERE span -> 0 = span -> 1 AND queue = (SELECT $1) AND state = 'waiting'
       AND priority = (span -> 0)::int AND seq BETWEEN (span -> 2)::bigint AND (span -> 3)::bigint
     ORDER BY seq LIMIT 1000000)
    UNION ALL
    (SELECT ctid FROM job WHERE span -> 0 <> span -> 1 AND queue = (SELECT $1) AND state = 'waiting'
       AND priority BETWEEN (span -> 0)::int AND (span -> 1)::int
     ORDER BY priority, seq LIMIT 1000000)
  ) AS found (place)
  WHERE {has_bookmarks}
  UNION ALL
  SELECT * FROM (
    SELECT ctid FROM job WHERE queue = (SELECT $1) AND state = 'waiting' ORDER BY priority, seq LIMIT 1000000
  ) AS from_the_front WHERE NOT {has_bookmarks}
), waiting AS MATERIALIZED (
  SELECT place, row_number() OVER () AS turn
  FROM (
    SELECT place FROM in_order,
    LATERAL (SELECT FROM job WHERE ctid = place AND state::text = 'waiting' FOR UPDATE SKIP LOCKED) AS free
    WHERE {has_bookmarks}
    UNION ALL
    SELECT * FROM (
      SELECT ctid FROM job WHERE queue = (SELECT $1) AND state = 'waiting'
      ORDER BY priority, seq LIMIT 1000000 FOR UPDATE SKIP LOCKED
    ) AS from_the_front WHERE NOT {has_bookmarks}
    LIMIT (TABLE room)
  ) AS head
), locks AS MATERIALIZED (
  SELECT locked_until_ms FROM job
  WHERE queue = (SELECT $1) AND state = 'active' AND locked_until_ms >= (SELECT $9::bigint)
  ORDER BY locked_until_ms LIMIT (SELECT count(id) + 1 FROM answered)
), taken AS (
  UPDATE job
  SET state = 'active', lock_token = (SELECT array_agg(token ORDER BY turn) FROM answered)[turn],
      locked_until_ms = $3 + $4::bigint, processed_at_ms = $3, processed_by = $5, attempts_started = attempts_started + 1
  FROM waiting WHERE job.ctid = place
  RETURNING turn, id, name, data::text, opts::text, stacktrace::text AS traces, attempts_made, attempts_started,
            added_at_ms, deferred_failure, scheduler_id, stalled_count,
            nullif(concat(parent_key, dedup_id), '') AS shared_locks, priority, seq
), logged AS (
  INSERT INTO event (queue, event, data, created_at_ms)
  SELECT $1, event, data, (SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint)
  FROM (
    SELECT 1, turn, 'completed', jsonb_build_object('jobId', id, 'returnvalue', result::jsonb::text, 'prev', 'active')
    FROM answered WHERE id IS NOT NULL
    UNION ALL
    SELECT 2, 0, 'drained', '{}'
    WHERE CASE WHEN NOT EXISTS (SELECT FROM waiting) AND NOT EXISTS (SELECT FROM in_order)
                AND EXISTS (SELECT FROM answered WHERE id IS NOT NULL OR owes_drained)
               THEN (SELECT count(*) FROM locks) <= (SELECT count(id) FROM answered) END
    UNION ALL
    SELECT 3, turn, 'active', jsonb_build_object('jobId', id, 'prev', 'waiting') FROM taken
  ) AS told (step, turn, event, data)
  ORDER BY step, turn
  RETURNING 1
), tidied AS MATERIALIZED (
  SELECT (
    SELECT count(apply_retention($1, id, 'completed', $3, false, age, count)) FROM answered
    WHERE age IS NOT NULL OR count IS NOT NULL
  ),
  CASE WHEN count(*) > 0 AND pg_try_advisory_xact_lock(hashtext('bullmq:evnotify:' || $1))
       THEN pg_notify('bullmq_events', $1) END
  FROM logged
)
SELECT n, taken.id, name,
       CASE WHEN size <= $6::int THEN data END AS data,
       CASE WHEN size <= $6 THEN opts END,
       CASE WHEN size <= $6 THEN traces END,
       attempts_made, attempts_started, added_at_ms, deferred_failure, scheduler_id, stalled_count, shared_locks,
       CASE WHEN taken.id IS NULL AND n IS NOT NULL THEN (
         (TABLE limited_for), (TABLE next_due), EXISTS (SELECT FROM in_order OFFSET (SELECT count(*) FROM taken))
       ) END AS idle,
       priority, seq,
       CASE WHEN {has_bookmarks} AND turn = 1 THEN (
         CASE WHEN pg_current_xact_id_if_assigned() IS NOT NULL THEN coalesce(pg_sequence_last_value('job_seq'), 0) END,
         pg_current_snapshot(),
         (TABLE next_due),
         CASE WHEN NOT EXISTS (SELECT FROM in_order) THEN coalesce((TABLE locks LIMIT 1), $3 + $4) END,
         (TABLE first_counted_lock)
       ) END AS seen
FROM usual LEFT JOIN answered ON true LEFT JOIN taken USING (turn),
LATERAL (SELECT octet_length(data) + octet_length(opts) + coalesce(octet_length(traces), 0)) AS row (size)
WHERE EXISTS (SELECT FROM tidied)
