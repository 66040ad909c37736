-- $1 queue, $2 how many jobs were removed.
SELECT publish_event($1, 'cleaned', jsonb_build_object('count', $2::bigint::text))
