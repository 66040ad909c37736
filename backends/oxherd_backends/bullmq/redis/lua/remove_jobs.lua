-- BullMQ's removeJob, without children, for as many jobs as one step has time for. It follows step.lua.
-- KEYS: any of the queue. ARGV: the action, which jobs, a cancelled job's reason, and then each job's key prefix and id.
-- Returns how many jobs it has looked at, and on how many of those it has acted.
--
-- With no action, jobs are removed. 'bar' removes nothing: the job fails without running, should a worker take it.
-- 'flow' removes jobs, but never releases their parents, which must not start without them.
-- Which jobs is 'any', the sorted set that they must be in, or 'unstarted'. With that, finished jobs stay as they are, and
-- others that have started are barred and go to the front of their queue. No running job is touched.
local action, which, reason = ARGV[1], ARGV[2], ARGV[3]
local inFlow = action == 'flow'
local WINDOW, GONE = 1000, 'oxherd:removed'

-- A parent that outlives a cancel can be retried by hand, and must not wait for a child that is gone. Until then it is barred.
local function leaveParent(key)
  local parent = rcall('HGET', key, 'parentKey')
  if not parent or rcall('SREM', parent .. ':dependencies', key) == 0 then return end
  local addedAt, finishedAt = unpack(rcall('HMGET', parent, 'timestamp', 'finishedOn'))
  if addedAt and not finishedAt and rcall('EXISTS', parent .. ':lock') == 0 then rcall('HSET', parent, 'defa', reason) end
end
if inFlow then removeParentDependencyKey = which == 'unstarted' and leaveParent or function() end end

-- BullMQ searches the whole list for each job. Here one search finds a job's neighbours too, and jobs are
-- overwritten in place, so that one pass can take them all out.
local lists = {}
local function list(key)
  lists[key] = lists[key] or {places = {}, gone = 0, first = math.huge, last = 0}
  return lists[key]
end

local function search(key, id)
  local found = rcall('LPOS', key, id)
  if not found then return end
  local start, places = math.max(0, found - WINDOW), list(key).places
  for i, each in ipairs(rcall('LRANGE', key, start, found + WINDOW)) do places[each] = start + i - 1 end
  return found
end

local function overwrite(key, place)
  if not place then return false end
  local state = list(key)
  rcall('LSET', key, place, GONE)
  state.gone, state.first, state.last = state.gone + 1, math.min(state.first, place), math.max(state.last, place)
  return true
end

local function sweep()
  for key, state in pairs(lists) do
    if state.gone > 0 then
      local fromTheHead = state.last < rcall('LLEN', key) - state.first
      rcall('LREM', key, fromTheHead and state.gone or -state.gone, GONE)
    end
  end
  lists = {}
end

removeJobFromAnyState = function(prefix, id)
  for _, set in ipairs({'prioritized', 'completed', 'waiting-children', 'delayed', 'failed'}) do
    if rcall('ZREM', prefix .. set, id) == 1 then return set end
  end
  for _, name in ipairs({'wait', 'paused'}) do
    if overwrite(prefix .. name, list(prefix .. name).places[id]) then return name end
  end
  if rcall('LREM', prefix .. 'active', 1, id) == 1 then return 'active' end
  for _, name in ipairs({'wait', 'paused'}) do
    if overwrite(prefix .. name, search(prefix .. name, id)) then return name end
  end
  return 'unknown'
end

local function isEligible(prefix, id, key)
  if rcall('EXISTS', key) == 0 or isLocked(prefix, id) or isJobSchedulerJob(id, key, prefix .. 'repeat') then
    return false
  end
  if which == 'unstarted' then return rcall('HEXISTS', key, 'finishedOn') == 0 end
  return which == 'any' or rcall('ZSCORE', prefix .. which, id)
end

local function hurry(prefix, id)
  for _, set in ipairs({'delayed', 'waiting-children'}) do
    if rcall('ZREM', prefix .. set, id) == 1 then
      sweep()
      _moveParentToWait(prefix, id, false)
      rcall('XADD', prefix .. 'events', '*', 'event', 'waiting', 'jobId', id, 'prev', set)
    end
  end
end

local done, actedOn = 0, 0
for i = 4, #ARGV, 2 do
  local prefix, id = ARGV[i], ARGV[i + 1]
  local key = prefix .. id
  if isEligible(prefix, id, key) then
    local mustFail = which == 'unstarted' and rcall('HEXISTS', key, 'processedOn') == 1
    if mustFail or action == 'bar' then rcall('HSET', key, 'defa', reason) else removeJobWithChildren(prefix, id, nil, {}) end
    if mustFail then hurry(prefix, id) end
    actedOn = actedOn + 1
  end
  -- The next job may start its parent, which can move the entries of a list.
  if not inFlow then sweep() end
  done = done + 1
  if not hasTime() then break end
end
sweep()
return {done, actedOn}
