-- $1 queue, $2 state, $3 how many newer jobs there are.
SELECT finished_at_ms FROM job
WHERE queue = $1 AND state = $2::text::job_state AND state IN ('completed', 'failed')
ORDER BY finished_at_ms DESC OFFSET $3 LIMIT 1
