-- It follows despite_memory.lua. KEYS: events. ARGV: key prefix, how many jobs were removed.
redis.call('XADD', KEYS[1], '*', 'event', 'cleaned', 'count', ARGV[2])
