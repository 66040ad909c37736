-- A queue's counts and times in one read. Absent times are -1. It follows older_client.lua.
-- KEYS: wait, prioritized, active, delayed, waiting-children, completed, failed, meta, id, paused.
-- ARGV: key prefix, now, how many active jobs to read.
local call = redis.call
-- This repairs lists that clients of different versions have split. pcall allows for a user that may not write.
if call('HEXISTS', KEYS[8], USED) == 1 then pcall(mendWaitingLists, KEYS[1]) end

local function waitingSince(id)
  if not id then return math.huge end
  local job = call('HMGET', ARGV[1] .. id, 'timestamp', 'processedOn', 'opts')
  local readable, options = pcall(cjson.decode, job[3])
  local delay = readable and type(options) == 'table' and tonumber(options.delay) or 0
  -- A delayed job waits from its due time, and a retried one since its last start at the earliest.
  return math.max((tonumber(job[1]) or math.huge) + delay, tonumber(job[2]) or 0)
end

-- BullMQ v4 puts a marker into an empty list, so it stays near the end from which jobs are taken.
local waiting, oldest = call('ZCARD', KEYS[2]), waitingSince(call('ZRANGE', KEYS[2], 0, 0)[1])
for _, list in ipairs({KEYS[1], KEYS[10]}) do
  local first
  waiting = waiting + call('LLEN', list)
  for _, id in ipairs(call('LRANGE', list, -32, -1)) do
    if id:sub(1, 2) == '0:' then waiting = waiting - 1 else first = id end
  end
  oldest = math.min(oldest, waitingSince(first))
end

local busy, named = {}, {}
for _, id in ipairs(call('LRANGE', KEYS[3], -ARGV[3], -1)) do
  local job = call('HMGET', ARGV[1] .. id, 'pb', 'processedOn')
  if job[1] and tonumber(job[2]) then named[job[1]] = math.min(named[job[1]] or math.huge, tonumber(job[2])) end
end
for name, since in pairs(named) do busy[#busy + 1] = {name, since} end

local function number(text) return tonumber(text) or 0 end
local limits = call('HMGET', KEYS[8], 'concurrency', 'max', 'duration', 'oxherd.groups')
local due = call('ZRANGE', KEYS[4], 0, 0, 'WITHSCORES')[2]
local seenClient, notedClient = findOlderClient(ARGV[1], tonumber(ARGV[2]))
return {
  waiting,
  call('LLEN', KEYS[3]),
  call('ZCARD', KEYS[4]),
  call('ZCOUNT', KEYS[4], 0, (ARGV[2] + 1) * 4096 - 1),
  call('ZCARD', KEYS[5]),
  call('ZCARD', KEYS[6]),
  call('ZCARD', KEYS[7]),
  call('HEXISTS', KEYS[8], 'paused'),
  oldest < math.huge and oldest or -1,
  due and math.floor(due / 4096) or -1,
  {number(call('GET', KEYS[9])), number(limits[1]), number(limits[2]), number(limits[3]), busy, number(limits[4])},
  {seenClient or '', notedClient or ''},
}
