-- A schedule that does not exist yet has no row to lock. $1 queue, $2 id.
SELECT pg_advisory_xact_lock(hashtext('oxherd:schedule'), hashtext($1 || ':' || $2))
