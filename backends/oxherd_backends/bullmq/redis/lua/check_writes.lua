-- A write that changes nothing, and that Redis refuses whenever it would refuse the renewal of a lock.
-- KEYS: stalled. Returns the server's time in milliseconds.
redis.call('SREM', KEYS[1], '')
local time = redis.call('TIME')
return time[1] * 1000 + math.floor(time[2] / 1000)
