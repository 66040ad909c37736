-- Run exchange.sql, for calls that take no job, while a decoy is active.
--
-- After each job, BullMQ's functions look for any active one from the oldest lock on, and so past every dead row. The
-- decoy is an active row in front of those. It is removed before the commit, so no other session ever sees it. The
-- functions then publish no `drained` event, which is left to the caller.
WITH decoy AS MATERIALIZED (
  INSERT INTO job (queue, id, seq, name, state, added_at_ms, locked_until_ms)
  SELECT $1, 'oxherd:decoy:' || seq, seq, '', 'active', $3::bigint, -seq FROM nextval('job_seq') AS seq
  RETURNING id
), exchanged AS MATERIALIZED (
  {exchange}
), removed AS MATERIALIZED (
  SELECT apply_retention($1, id, 'active', $3, true, NULL, NULL) FROM decoy WHERE (SELECT count(*) FROM exchanged) >= 0
)
SELECT * FROM exchanged WHERE EXISTS (SELECT FROM removed)
