-- Recognising Bull, and BullMQ before v5, by what they leave in a queue.
-- Jobs and markers come and go, so a caller that may write notes the name for a day in the queue's meta data.
local OLDER_CLIENT, REMEMBER_MS, RENEW_MS = 'oxherd.olderClient', 86400000, 3600000

-- Returns the client that shows now, if any, then the one that was noted and how long ago.
local function findOlderClient(base, now)
  local call = redis.call
  local meta = call('HMGET', base .. 'meta', 'version', OLDER_CLIENT)

  local function clientOf(id)
    if not id then return nil end
    if id:sub(1, 2) == '0:' then return 'BullMQ v4' end
    local job = call('HMGET', base .. id, 'name', 'opts', 'rjk')
    local readable, options = pcall(cjson.decode, job[2])
    if job[3] or not readable or type(options) ~= 'table' then return nil end
    -- Bull stores these three in every job's options. A BullMQ job has them only if its producer set them.
    if not (options.timestamp and options.delay and (tonumber(options.attempts) or 0) > 0) then return nil end
    if job[1] == '__default__' or options['repeat'] or not meta[1] then return 'Bull' end
  end

  local major = tonumber((meta[1] or ''):match('^bullmq:(%d+)'))
  local seen = clientOf(call('LINDEX', base .. 'wait', -1)) or clientOf(call('LINDEX', base .. 'wait', 0))
    or clientOf(call('LINDEX', base .. 'paused', 0)) or clientOf(call('ZRANGE', base .. 'delayed', 0, 0)[1])
    or (major and major < 5 and 'BullMQ v' .. major)
  local name, since = (meta[2] or ''):match('^(.+)|(%d+)$')
  local age = since and now - since or math.huge
  return seen, age < REMEMBER_MS and name, age
end

local function noteOlderClient(base, now)
  local seen, noted, age = findOlderClient(base, now)
  -- A full Redis still gives the answer.
  if seen and (seen ~= noted or age > RENEW_MS) then
    redis.pcall('HSET', base .. 'meta', OLDER_CLIENT, string.format('%s|%d', seen, now))
  end
  return seen or noted or ''
end
