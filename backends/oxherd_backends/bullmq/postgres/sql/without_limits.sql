-- A part of exchange_plain.sql, which leaves a queue with a global concurrency or rate limit to others.
may_run AS (
  SELECT NOT EXISTS (SELECT FROM meta WHERE queue = (SELECT $1::text) AND field IN ('paused', 'concurrency', 'max'))
), room AS (
  SELECT count(*) FROM answered
), limited_for AS (
  SELECT 0
), first_counted_lock AS (
  SELECT NULL::bigint
)
