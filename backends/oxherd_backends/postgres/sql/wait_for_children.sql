-- The job's place under the global concurrency is free, and BullMQ tells nobody. $1 queue, $2 id, $3 token.
SELECT move_to_waiting_children($1, $2, $3), pg_notify('bullmq_jobs', $1)
