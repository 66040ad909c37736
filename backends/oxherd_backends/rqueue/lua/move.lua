-- Store a message that is in flight elsewhere. Returns 0 if it is no longer in flight.
-- KEYS: in flight, the target. ARGV: the message, then the command that stores it and its arguments.
if not redis.call('ZSCORE', KEYS[1], ARGV[1]) then return 0 end
redis.call(ARGV[2], KEYS[2], unpack(ARGV, 3))
return redis.call('ZREM', KEYS[1], ARGV[1])
