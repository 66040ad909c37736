-- The time of the first call. It follows despite_memory.lua. KEYS: where it is kept. ARGV: that key, the time now.
redis.call('SET', KEYS[1], ARGV[2], 'NX')
return redis.call('GET', KEYS[1])
