-- How many entries each key has, and about how many bytes they stand for. It writes nothing.
-- KEYS: events, completed, and then the other lists and sets of jobs. ARGV: key prefix, and a time: completed
-- jobs that were added before it are left out.
local SAMPLES = 16
local call, base = redis.call, ARGV[1]

local function bytes(key) return call('MEMORY', 'USAGE', key) or 0 end

local function jobs(key, first)
  local isList = call('TYPE', key).ok == 'list'
  local count = call(isList and 'LLEN' or 'ZCARD', key) - first
  local samples, size = math.min(SAMPLES, count), 0
  for i = 1, samples do
    local place = first + math.floor((i - 0.5) * count / samples)
    local job = base .. call(isList and 'LRANGE' or 'ZRANGE', key, place, place)[1]
    size = size + (bytes(job) + bytes(job .. ':logs') + bytes(job .. ':processed')) * count / samples
  end
  return {count, count > 0 and size + bytes(key) * count / (count + first) or 0}
end

-- Jobs complete roughly in the order of adding, but a backlog may do so long after it was added.
local function firstAddedSince(key, time)
  local first, past = call('ZCOUNT', key, '-inf', '(' .. time), call('ZCARD', key)
  while first < past do
    local middle = math.floor((first + past) / 2)
    local addedAt = tonumber(call('HGET', base .. call('ZRANGE', key, middle, middle)[1], 'timestamp'))
    if addedAt and addedAt < tonumber(time) then first = middle + 1 else past = middle end
  end
  return first
end

-- By default Redis samples only the first few nodes of a stream, and results of any size can follow those.
local found = {{call('XLEN', KEYS[1]), call('MEMORY', 'USAGE', KEYS[1], 'SAMPLES', 10000) or 0}}
found[2] = jobs(KEYS[2], firstAddedSince(KEYS[2], ARGV[2]))
for i = 3, #KEYS do found[i] = jobs(KEYS[i], 0) end
return found
