-- Find the first delayed job of the queue $1, and the first waiting one of each of the priorities $2, from the very
-- front. With $3, find the first waiting job of all too.
--
-- The work of each scan comes from the session's own statistics: the index entries that it checked against the
-- table, and the index pages that it read, each of which takes as long as 16 entries.
WITH scans AS MATERIALIZED (
  SELECT priority, found,
         coalesce(
           pg_stat_get_xact_tuples_returned(index) + 16 * pg_stat_get_xact_blocks_fetched(index) - before, 0
         ) AS work
  FROM (
    SELECT index, priority,
           pg_stat_get_xact_tuples_returned(index) + 16 * pg_stat_get_xact_blocks_fetched(index) AS before,
           CASE
             WHEN is_delayed THEN (
               SELECT process_at_ms FROM job WHERE queue = $1 AND state = 'delayed'
               ORDER BY process_at_ms LIMIT 1
             )
             WHEN priority IS NULL THEN (
               SELECT seq FROM job WHERE queue = $1 AND state = 'waiting' ORDER BY priority, seq LIMIT 1
             )
             ELSE (
               SELECT seq FROM job WHERE queue = $1 AND state = 'waiting' AND priority = asked.priority
               ORDER BY seq LIMIT 1
             )
           END AS found
    FROM (
      SELECT true, to_regclass('job_delayed_idx'), NULL::int
      UNION ALL SELECT false, to_regclass('job_ready_idx'), NULL WHERE $3
      UNION ALL SELECT false, to_regclass('job_ready_idx'), unnest($2::int[])
    ) AS asked (is_delayed, index, priority)
    OFFSET 0
  ) AS scanned
)
SELECT (
         -- An id of its own makes later snapshots list every transaction that is open now.
         CASE WHEN NOT $3 AND pg_current_xact_id() IS NOT NULL THEN coalesce(pg_sequence_last_value('job_seq'), 0) END,
         pg_current_snapshot(),
         min(found) FILTER (WHERE priority IS NULL), NULL::bigint, NULL::bigint
       ),
       -- Even an empty scan reads a few pages.
       json_agg(ARRAY[priority, found, greatest(work - 64, 0)]) FILTER (WHERE priority IS NOT NULL)::text,
       sum(work) FILTER (WHERE priority IS NULL)::bigint
FROM scans
