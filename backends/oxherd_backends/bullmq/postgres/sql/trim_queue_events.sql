-- Remove some events of the queue $1 that are past its opts.maxLenEvents, or else $2, by BullMQ's measure.
DELETE FROM event WHERE ctid = ANY (ARRAY(
  SELECT old.ctid
  FROM coalesce((SELECT value::bigint FROM meta WHERE queue = $1 AND field = 'opts.maxLenEvents'), $2) AS kept,
  LATERAL (
    SELECT ctid FROM event
    WHERE kept > 0 AND queue = $1 AND id <= (SELECT max(id) FROM event WHERE queue = $1) - kept
    ORDER BY id LIMIT 100000
  ) AS old
  -- The first lock keeps BullMQ's own trimming out. It is shared because workers may hold it too.
  WHERE (SELECT pg_try_advisory_xact_lock_shared(hashtext('bullmq:evtrim:' || $1))
            AND pg_try_advisory_xact_lock(hashtext('oxherd:evtrim:' || $1)))
))
