-- The oldest of whatever keeps vacuum from removing dead rows, with the statistics of the table of jobs.
-- There is no row without the table. A session's query is left out, since it may hold data or credentials.
WITH holders (kind, name, role, application, database, state, since, xid, is_writer) AS (
  SELECT CASE WHEN datname IS NULL THEN 'standby' ELSE 'session' END, pid::text, usename::text, application_name,
         datname::text, state, CASE WHEN datname IS NOT NULL THEN xact_start END, held.xid, held.is_writer
  FROM pg_stat_activity,
  -- A snapshot counts only in its own database. An open write counts in all, as every new snapshot includes it.
  LATERAL (
    VALUES (backend_xid, true), (CASE WHEN coalesce(datname = current_database(), true) THEN backend_xmin END, false)
  ) AS held (xid, is_writer)
  WHERE pid <> pg_backend_pid() AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)
  UNION ALL
  SELECT 'prepared', quote_literal(gid), owner, NULL, database, NULL, prepared, transaction, true FROM pg_prepared_xacts
  UNION ALL
  SELECT CASE WHEN active THEN 'slot' ELSE 'unused slot' END, quote_literal(slot_name), NULL, NULL, NULL, NULL, NULL, xmin, false
  FROM pg_replication_slots
)
SELECT next_xid, next_xid - coalesce(age(xid), 0) AS horizon, n_tup_upd + n_tup_del AS rows_replaced,
       CASE WHEN greatest(last_vacuum, last_autovacuum) > since THEN n_dead_tup ELSE 0 END AS rows_left_by_vacuum,
       extract(epoch FROM now() - since)::float AS seconds,
       kind, name, role, application, database, state, since
FROM pg_stat_all_tables
CROSS JOIN CAST(pg_snapshot_xmax(pg_current_snapshot())::text AS bigint) AS next_xid
LEFT JOIN (
  -- Snapshots that are only as old as an open write are not to blame.
  SELECT * FROM holders WHERE xid IS NOT NULL ORDER BY age(xid) DESC, is_writer DESC, since, name LIMIT 1
) AS oldest ON true
WHERE relid = to_regclass('job')
