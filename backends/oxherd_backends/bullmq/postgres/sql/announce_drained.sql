-- Publish `drained` for the queue $1 if BullMQ would have, after a job that finished behind a decoy.
-- The newest locks come first, since those are the likeliest to be alive.
SELECT publish_event($1, 'drained', '{}')
WHERE CASE
  WHEN (SELECT true FROM job WHERE queue = $1 AND state = 'active' ORDER BY locked_until_ms DESC LIMIT 1) THEN false
  WHEN EXISTS (SELECT FROM meta WHERE queue = $1 AND field = 'paused') THEN true
  ELSE (SELECT true FROM job WHERE queue = $1 AND state = 'waiting' ORDER BY priority DESC, seq DESC LIMIT 1) IS NULL
END
