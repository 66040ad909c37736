-- Where a queue's waiting jobs belong. It goes before every script that calls one of these functions.
-- BullMQ v5 and older rename `wait` to `paused` and back, which drops whatever the other list held. So only
-- one of the two may exist: `paused` while the queue is paused, and otherwise `wait`.

-- Move the shorter list into the longer, older jobs first. Returns false if one call was not enough.
local function joinWaitingLists(base)
  local call, older, newer = redis.call, base .. 'paused', base .. 'wait'
  if call('EXISTS', older, newer) < 2 then return true end
  local function firstAddedAt(list)
    return tonumber(call('HGET', base .. call('LINDEX', list, -1), 'timestamp')) or 0
  end
  local lead = firstAddedAt(newer) - firstAddedAt(older)
  -- On a tie, an earlier call has moved part of one bulk add out of the shorter list.
  if lead == 0 then lead = call('LLEN', newer) - call('LLEN', older) end
  if lead < 0 then older, newer = newer, older end
  local from, pop, into, push = newer, 'RPOP', older, 'LPUSH'
  if call('LLEN', older) < call('LLEN', newer) then from, pop, into, push = older, 'LPOP', newer, 'RPUSH' end
  call(push, into, unpack(call(pop, from, 5000)))
  return call('EXISTS', from) == 0
end

-- The list to add a job to, given the key of `wait`. Jobs in the other list are moved to it.
local function waitingList(wait)
  local call, base = redis.call, wait:sub(1, -#'wait' - 1)
  local right, wrong = wait, base .. 'paused'
  if call('HEXISTS', base .. 'meta', 'paused') == 1 then
    right, wrong = wrong, right
  else
    -- Bull's own flag. One that pause.lua set is left over when BullMQ resumes the queue.
    local pausedBy = call('GET', base .. 'meta-paused')
    if pausedBy == 'oxherd' then call('DEL', base .. 'meta-paused') elseif pausedBy then return wait end
  end
  if joinWaitingLists(base) and call('EXISTS', wrong) == 1 then
    call('RENAME', wrong, right)
    if right == wait then call('ZADD', base .. 'marker', 0, '0') end
  end
  return right
end

-- Repair the lists for a caller that adds no job. BullMQ v6 cannot count the jobs in `paused`, so they stay in `wait`
-- while nothing suggests an older client.
local function mendWaitingLists(wait)
  local call, base = redis.call, wait:sub(1, -#'wait' - 1)
  if call('EXISTS', base .. 'paused') == 0 then
    local meta = call('HMGET', base .. 'meta', 'paused', 'version')
    if not meta[1] or (tonumber((meta[2] or ''):match('^bullmq:(%d+)')) or 0) >= 6 then return end
  end
  waitingList(wait)
end

-- Oxherd has run or paused this queue. Only then does it look after the lists when it counts them.
local USED = 'oxherd.used'
local function markAsUsed(base)
  if redis.call('EXISTS', base .. 'meta') == 1 then redis.pcall('HSETNX', base .. 'meta', USED, 1) end
end

local function removeFromWaitingLists(wait, direction, id)
  local removed = redis.call('LREM', wait, direction, id)
  return removed > 0 and removed or redis.call('LREM', wait:sub(1, -#'wait' - 1) .. 'paused', direction, id)
end

-- BullMQ v4 wakes its workers with entries such as `0:0` in `wait`, which are not jobs.
local function takeFromWaitingList(wait, active)
  local id = redis.call('RPOPLPUSH', wait, active)
  while id and id:sub(1, 2) == '0:' do
    redis.call('LPOP', active)
    id = redis.call('RPOPLPUSH', wait, active)
  end
  return id
end
