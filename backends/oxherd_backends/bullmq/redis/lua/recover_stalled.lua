-- BullMQ's moveStalledJobsToWait, also on a Redis that is out of memory: see despite_memory.lua.
-- The fifth argument is the reply of check_writes.lua. A server that froze since then runs this as it wakes,
-- before any worker has renewed its locks.
local time = redis.call('TIME')
if time[1] * 1000 + time[2] / 1000 > ARGV[5] + ARGV[4] then return {} end
redis.call('DEL', ARGV[2] .. 'oxherd-nothing')
return bullmq(KEYS, ARGV)
