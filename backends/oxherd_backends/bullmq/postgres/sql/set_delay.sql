-- BullMQ's function does not lock the job whose state it checks. $1 queue, $2 id, $3 delay, $4 now.
SELECT change_delay($1, $2, $3, $4) FROM (SELECT FROM job WHERE queue = $1 AND id = $2 FOR NO KEY UPDATE) AS locked
