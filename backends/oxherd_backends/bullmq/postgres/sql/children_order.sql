-- $1 queue, $2 id, $3 the key of the record.
SELECT opts ->> $3::text FROM job WHERE queue = $1 AND id = $2
