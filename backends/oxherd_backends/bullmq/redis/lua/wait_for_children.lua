-- BullMQ's moveToWaitingChildren. A start that ends in a wait does not count towards maxStartedAttempts.
local reply = bullmq(KEYS, ARGV)
if reply == 0 then redis.call('HINCRBY', KEYS[3], 'ats', -1) end
return reply
