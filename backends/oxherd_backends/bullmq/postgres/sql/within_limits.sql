-- A part of exchange_plain.sql, which keeps to the queue's global concurrency and rate limits under BullMQ's own
-- locks. $10 is where the count of active jobs begins.
--
-- Run the statement twice in one transaction, first with no calls. Only then is its snapshot newer than the locks.
limits AS MATERIALIZED (
  SELECT bool_or(field = 'paused') AS paused,
         min(value) FILTER (WHERE field = 'concurrency')::int AS concurrency,
         min(value) FILTER (WHERE field = 'max')::int AS most,
         min(value) FILTER (WHERE field = 'duration')::bigint AS duration,
         pg_advisory_xact_lock(hashtext('bullmq:concurrency:' || $1::text)),
         pg_advisory_xact_lock(hashtext('bullmq:limiter:' || $1))
  FROM meta WHERE queue = (SELECT $1) AND field IN ('paused', 'concurrency', 'max', 'duration')
), may_run AS (
  SELECT paused IS NOT TRUE FROM limits
), running AS MATERIALIZED (
  SELECT count(*) AS jobs, min(locked_until_ms) AS first_lock FROM job
  WHERE (SELECT concurrency FROM limits) IS NOT NULL AND EXISTS (SELECT FROM answered)
    AND queue = (SELECT $1) AND state = 'active' AND locked_until_ms >= (SELECT $10::bigint)
), rate AS MATERIALIZED (
  SELECT most, coalesce(points, 0) AS points, coalesce(expire_at_ms, $3::bigint + duration) AS ends_at
  FROM limits LEFT JOIN LATERAL (
    SELECT * FROM rate_limit WHERE queue = (SELECT $1) AND expire_at_ms > $3 LIMIT 1
  ) AS open_window ON true
  WHERE most IS NOT NULL AND EXISTS (SELECT FROM answered)
), room AS (
  SELECT greatest(0, least(
    count(*),
    (SELECT concurrency - jobs FROM limits, running) + count(id),
    (SELECT most - points FROM rate)
  ))
  FROM answered
), consumed AS (
  INSERT INTO rate_limit (queue, points, expire_at_ms)
  SELECT $1, points + jobs, ends_at FROM rate, (SELECT count(*) FROM taken) AS started (jobs)
  WHERE jobs > 0 AND ends_at IS NOT NULL
  ON CONFLICT (queue) DO UPDATE SET points = excluded.points, expire_at_ms = excluded.expire_at_ms
), limited_for AS (
  SELECT ends_at - $3 FROM rate WHERE most <= points + (SELECT count(*) FROM taken)
), first_counted_lock AS (
  SELECT CASE WHEN concurrency IS NOT NULL THEN coalesce(first_lock, $3) WHEN most IS NOT NULL THEN 0 END
  FROM limits, running
)
