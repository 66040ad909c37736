-- $3 events after the id $2, or the last one if that is null.
SELECT id, created_at_ms, event, data FROM event
WHERE queue = $1 AND id > coalesce($2, (SELECT max(id) - 1 FROM event WHERE queue = $1)) ORDER BY id LIMIT $3
