-- BullMQ's add_flow, for all of some jobs or none. Returns their ids in order, or a code for a job that is refused.
-- Each name has {schema} before it, since a caller's connection has its own search_path.
WITH listed AS MATERIALIZED (
  SELECT n, entry, entry ->> 'queue' AS queue, entry ->> 'id' AS id,
         entry ->> 'parentQueue' AS parent_queue, entry ->> 'parentId' AS parent_id
  FROM jsonb_array_elements($1::text::jsonb) WITH ORDINALITY AS listed (entry, n)
), deduplicating AS MATERIALIZED (
  -- Two calls that took these locks in the order of their jobs could deadlock.
  SELECT count(pg_advisory_xact_lock(key)) AS locks FROM (
    SELECT DISTINCT hashtext('bullmq:dedup:' || queue || ':' || (entry ->> 'dedupId')) AS key FROM listed ORDER BY key
  ) AS keys
), given AS MATERIALIZED (
  -- A child that exists is locked, or it could finish unnoticed while it is attached. As in a worker, children are
  -- locked before their parents.
  SELECT listed.*, stored.state IS NULL AS is_new, stored.state = 'completed' IS TRUE AS has_completed,
         CASE WHEN stored.state = 'failed' THEN coalesce(failed_reason, '') END AS failure,
         (stored.parent_queue, stored.parent_id) <> (listed.parent_queue, listed.parent_id) AND (
           SELECT true FROM {schema}job WHERE queue = stored.parent_queue AND id = stored.parent_id
         ) AS has_other_parent
  FROM (SELECT * FROM listed WHERE (SELECT locks FROM deduplicating) >= 0 ORDER BY n DESC) AS listed
  LEFT JOIN LATERAL (
    SELECT state, failed_reason, parent_queue, parent_id FROM {schema}job
    WHERE queue = listed.queue AND id = listed.id AND listed.parent_id IS NOT NULL FOR NO KEY UPDATE
  ) AS stored ON true
), accepted AS MATERIALIZED (
  SELECT *, parent_id IS NOT NULL AND (
    SELECT true FROM {schema}job_dependency AS link
    WHERE link.child_queue = given.queue AND link.child_id = given.id
      AND link.parent_queue || ':' || link.parent_id = entry ->> 'parentKey'
  ) IS NULL AS is_joining
  FROM given WHERE NOT EXISTS (SELECT FROM given WHERE has_other_parent)
), forgotten AS (
  -- A child that was removed and is added again starts afresh. add_flow would keep its old link, and count it again.
  DELETE FROM {schema}job_dependency AS link USING accepted
  WHERE EXISTS (SELECT FROM accepted WHERE is_new AND NOT is_joining AND parent_id IS NOT NULL)
    AND is_new AND NOT is_joining AND link.child_queue = accepted.queue AND link.child_id = accepted.id
    AND link.parent_queue || ':' || link.parent_id = entry ->> 'parentKey'
  RETURNING link.parent_queue, link.parent_id, link.status = 'pending' AS was_awaited
), recorded AS (
  -- A parent that exists learns the order of its new children. While their ids rise, only the greatest is stored.
  UPDATE {schema}job SET pending_deps = greatest(pending_deps - no_longer_awaited, 0), opts = opts || CASE
    WHEN children = 0 THEN opts
    WHEN opts -> '{order}' IS NULL AND children = 1 AND NOT is_random AND (
      SELECT (octet_length(child_id), child_id COLLATE "C") > (octet_length(so_far), so_far COLLATE "C")
      FROM coalesce(opts ->> '{greatest}', (
        SELECT sibling.child_id FROM {schema}job_dependency AS sibling
        WHERE sibling.parent_queue = job.queue AND sibling.parent_id = job.id
        ORDER BY octet_length(sibling.child_id) DESC, sibling.child_id COLLATE "C" DESC LIMIT 1
      ), '') AS so_far
    )
    THEN jsonb_build_object('{greatest}', child_id)
    ELSE jsonb_build_object('{order}', concat(opts ->> '{order}', digests))
  END
  FROM (
    SELECT parent_queue, parent_id, count(id) AS children, min(id) AS child_id,
           bool_or((entry -> 'isRandom')::boolean) AS is_random, string_agg(entry ->> 'digest', '' ORDER BY n) AS digests,
           count(*) FILTER (WHERE was_awaited) AS no_longer_awaited
    FROM (
      SELECT parent_queue, parent_id, id, entry, n, false AS was_awaited FROM accepted WHERE is_joining
      UNION ALL SELECT parent_queue, parent_id, NULL, NULL, NULL, true FROM forgotten WHERE was_awaited
    ) AS changes GROUP BY parent_queue, parent_id
  ) AS joining
  WHERE job.queue = joining.parent_queue AND job.id = joining.parent_id
  RETURNING 1
), added AS MATERIALIZED (
  -- Before its fifth migration, BullMQ starts a parent when it meets a completed child before any other. So the
  -- completed ones are attached last.
  SELECT places[turn] AS n, stored_id
  FROM (
    SELECT jsonb_agg(entry ORDER BY n) AS entries, array_agg(n ORDER BY n) AS places
    FROM accepted WHERE (SELECT count(*) FROM recorded) >= 0 GROUP BY has_completed ORDER BY has_completed
  ) AS step, {schema}add_flow(entries) WITH ORDINALITY AS added (stored_id, turn)
), failed AS MATERIALIZED (
  -- BullMQ makes a parent wait for a child that has failed already, whatever the child's options say of a failure.
  SELECT count({schema}handle_child_failure(queue, id, failure, (entry ->> 'timestamp')::bigint)) AS children
  FROM accepted WHERE (SELECT count(*) FROM added) > 0 AND is_joining AND failure IS NOT NULL
)
SELECT CASE
  WHEN has_other_parent THEN '-7'
  -- Another transaction has just added this child elsewhere. add_job raises an error for it, which undoes the rest.
  WHEN stored_id = '-7' AND id <> '-7' AND parent_id IS NOT NULL
  THEN {schema}add_job(queue, id, '', NULL, NULL, 0, 0, 0, 0, parent_queue, parent_id, NULL, NULL, NULL, false)
  ELSE coalesce(stored_id, id)
END
FROM given LEFT JOIN added USING (n) WHERE (SELECT children FROM failed) >= 0 ORDER BY n
