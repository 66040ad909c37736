-- One step in the index for each queue, however many jobs it has.
WITH RECURSIVE queues (queue) AS (
  SELECT min(queue) FROM job
  UNION ALL
  SELECT (SELECT min(queue) FROM job WHERE queue > queues.queue) FROM queues WHERE queue IS NOT NULL
)
SELECT queue FROM queues WHERE queue IS NOT NULL UNION SELECT queue FROM meta WHERE queue NOT LIKE ':%'
