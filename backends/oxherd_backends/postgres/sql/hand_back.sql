-- Before its twelfth migration, BullMQ's function neither locks the row nor reports a wrong token.
-- $1 queue, $2 id, $3 token, $4 now.
SELECT move_active_to_wait($1, $2, $3, $4)
FROM (SELECT FROM job WHERE queue = $1 AND id = $2 AND lock_token = $3 FOR UPDATE) AS held
