-- The active jobs of the queue $1 whose locks end at $2 or later, the first such end, and how many index entries
-- that took.
SELECT jobs, first_lock, coalesce(pg_stat_get_xact_tuples_returned(to_regclass('job_active_idx')), 0) - before
FROM coalesce(pg_stat_get_xact_tuples_returned(to_regclass('job_active_idx')), 0) AS before, LATERAL (
  SELECT count(*) AS jobs, min(locked_until_ms) AS first_lock FROM job
  WHERE before >= 0 AND queue = $1 AND state = 'active' AND locked_until_ms >= $2
) AS counted
