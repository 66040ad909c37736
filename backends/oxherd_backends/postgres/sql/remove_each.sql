-- BullMQ's function raises an error for any job of a schedule. $1 queue, $2 ids, $3 with their children.
SELECT remove($1, id, $3) FROM unnest($2::text[]) AS wanted (id)
WHERE (SELECT scheduler_id IS NULL FROM job WHERE queue = $1 AND job.id = wanted.id)
