-- BullMQ's function does not lock the job, and takes one in any state. $1 queue, $2 id, $3 priority.
SELECT change_priority($1, $2, $3, false)
FROM (SELECT state FROM job WHERE queue = $1 AND id = $2 OFFSET 0 FOR NO KEY UPDATE) AS locked
WHERE state IN ('waiting', 'delayed', 'waiting-children')
