-- The jobs below one that it waits for, directly or through others, and that have failed or are gone. $1 queue, $2 id.
WITH RECURSIVE awaited (queue, id, state) AS (
  SELECT $1::text, $2::text, 'waiting-children'
  UNION
  SELECT child.* FROM awaited, LATERAL (
    SELECT child_queue, child_id, (SELECT state::text FROM job WHERE queue = child_queue AND id = child_id)
    FROM job_dependency WHERE parent_queue = awaited.queue AND parent_id = awaited.id AND status = 'pending' OFFSET 0
  ) AS child
  WHERE awaited.state = 'waiting-children'
)
SELECT queue, id FROM awaited WHERE state IS NULL OR state = 'failed'
