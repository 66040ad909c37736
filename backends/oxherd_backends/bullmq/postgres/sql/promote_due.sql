-- Make the delayed jobs wait that are due by $2, as BullMQ's fetch would, but look only from $3 on.
-- Returns their places in the queue $1.
WITH promoted AS (
  UPDATE job SET state = 'waiting', delay_ms = 0
  WHERE queue = $1 AND state = 'delayed' AND process_at_ms BETWEEN $3 AND $2
  RETURNING id, priority, seq
), logged AS (
  INSERT INTO event (queue, event, data, created_at_ms)
  SELECT $1, 'waiting', jsonb_build_object('jobId', id, 'prev', 'delayed'),
         (extract(epoch FROM clock_timestamp()) * 1000)::bigint
  FROM promoted
  RETURNING pg_notify('bullmq_events', $1)
)
SELECT priority, seq FROM promoted
