-- BullMQ's updateData, unless the job has been started again. After the data come the token and the starts.
local starts, lock = redis.call('HGET', KEYS[1], 'ats'), redis.call('GET', KEYS[1] .. ':lock')
if starts and (starts ~= ARGV[3] or lock and lock:sub(-#ARGV[2]) ~= ARGV[2]) then return -2 end
-- A job that cannot save its checkpoint cannot end and free memory: see despite_memory.lua.
redis.call('DEL', KEYS[1] .. ':oxherd-nothing')
return bullmq(KEYS, ARGV)
