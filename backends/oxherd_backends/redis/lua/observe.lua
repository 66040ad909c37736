-- A queue's counts and times in one read. Absent times are -1.
-- KEYS: wait, prioritized, active, delayed, waiting-children, completed, failed, meta. ARGV: key prefix.
local call = redis.call

local function waitingSince(id)
  if not id then return math.huge end
  local job = call('HMGET', ARGV[1] .. id, 'timestamp', 'processedOn', 'opts')
  local readable, options = pcall(cjson.decode, job[3])
  local delay = readable and type(options) == 'table' and tonumber(options.delay) or 0
  -- A delayed job waits from its due time, and a retried one since its last start at the earliest.
  return math.max((tonumber(job[1]) or math.huge) + delay, tonumber(job[2]) or 0)
end

local oldest = math.min(waitingSince(call('LINDEX', KEYS[1], -1)), waitingSince(call('ZRANGE', KEYS[2], 0, 0)[1]))
local due = call('ZRANGE', KEYS[4], 0, 0, 'WITHSCORES')[2]
return {
  call('LLEN', KEYS[1]) + call('ZCARD', KEYS[2]),
  call('LLEN', KEYS[3]),
  call('ZCARD', KEYS[4]),
  call('ZCARD', KEYS[5]),
  call('ZCARD', KEYS[6]),
  call('ZCARD', KEYS[7]),
  call('HEXISTS', KEYS[8], 'paused'),
  oldest < math.huge and oldest or -1,
  due and math.floor(due / 4096) or -1,
}
