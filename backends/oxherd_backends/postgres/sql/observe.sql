-- The counts and times of the queues $1. Each subquery names its state, and so reads one partial index.
SELECT (SELECT count(*) FROM job WHERE queue = asked.queue AND state = 'waiting') AS waiting,
       (SELECT count(*) FROM job WHERE queue = asked.queue AND state = 'active') AS active,
       (SELECT count(*) FROM job WHERE queue = asked.queue AND state = 'delayed') AS delayed,
       (SELECT count(*) FROM job WHERE queue = asked.queue AND state = 'waiting-children') AS waiting_children,
       (SELECT count(*) FROM job WHERE queue = asked.queue AND state = 'completed') AS completed,
       (SELECT count(*) FROM job WHERE queue = asked.queue AND state = 'failed') AS failed,
       EXISTS (SELECT FROM meta WHERE queue = asked.queue AND field = 'paused') AS paused,
       (
         -- A delayed job waits from its due time, and a retried one since its last start at the earliest.
         SELECT min(greatest(added_at_ms, process_at_ms, processed_at_ms))
         FROM (
           (SELECT added_at_ms, process_at_ms, processed_at_ms FROM job
            WHERE queue = asked.queue AND state = 'waiting' AND priority = 0 ORDER BY seq LIMIT 1)
           UNION ALL
           (SELECT added_at_ms, process_at_ms, processed_at_ms FROM job
            WHERE queue = asked.queue AND state = 'waiting' AND priority > 0 ORDER BY priority, seq LIMIT 1)
         ) AS heads
       ) AS oldest_waiting_since,
       (SELECT min(process_at_ms) FROM job WHERE queue = asked.queue AND state = 'delayed') AS next_due_at
FROM unnest($1::text[]) WITH ORDINALITY AS asked (queue, n)
ORDER BY n
