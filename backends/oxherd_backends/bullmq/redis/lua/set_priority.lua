-- BullMQ's changePriority, unless the job is running or has finished.
local job = ARGV[2] .. ARGV[3]
if redis.call('EXISTS', job .. ':lock') == 1 or redis.call('HEXISTS', job, 'finishedOn') == 1 then return -3 end
return bullmq(KEYS, ARGV)
