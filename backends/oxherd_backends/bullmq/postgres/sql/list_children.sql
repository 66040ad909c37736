-- A job's children, with clues to their order from those that still exist. $1 queue, $2 id, $3 whether with values.
SELECT child_queue, child_id, child_key, status::text,
       CASE WHEN NOT $3 THEN NULL WHEN status = 'ignored' THEN value #>> '{}' ELSE value::text END,
       (SELECT ARRAY[added_at_ms, abs(seq)] FROM job WHERE queue = child_queue AND id = child_id)
FROM job_dependency WHERE parent_queue = $1 AND parent_id = $2
