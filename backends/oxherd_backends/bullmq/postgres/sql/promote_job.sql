-- BullMQ's function does not lock the job, so it could make one wait that a worker has just taken. $1 queue, $2 id.
SELECT promote($1, $2) FROM (SELECT FROM job WHERE queue = $1 AND id = $2 FOR NO KEY UPDATE) AS locked
