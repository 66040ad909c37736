-- A session that waits for its client has nothing more to say: its reply, or our statement, was lost.
SELECT pid FROM pg_stat_activity WHERE state = 'active' AND wait_event_type IS DISTINCT FROM 'Client'
