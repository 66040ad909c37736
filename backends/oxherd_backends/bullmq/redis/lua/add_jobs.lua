-- Add jobs of any kind with BullMQ's scripts, all of them or none. Parents come before their children.
-- KEYS: those of each script in each queue. ARGV: the field for the order of children, and then for each job its
-- script, the place of that script's first key, its digest, and BullMQ's three arguments.
-- Returns the ids, or the place and the code of a job that is refused.
local call, orderField = redis.call, ARGV[1]
local MOST_KEYS, PART_BYTES = 9, 8192
local NO_PARENT, OTHER_PARENT = -5, -7

local function exists(key) return call('EXISTS', key) == 1 end

-- Nothing is written until every child has been checked.
local jobs, isInCall, isNew = {}, {}, {}
for i = 2, #ARGV, 6 do
  local job = {at = i}
  jobs[#jobs + 1] = job
  local header = cmsgpack.unpack(ARGV[i + 3])
  local key, parent = header[1] .. header[2], header[5]
  job.key, job.parent = key, parent
  if parent then
    if isNew[parent] == nil then isNew[parent] = not exists(parent) end
    if isNew[parent] and not isInCall[parent] then return {#jobs, NO_PARENT} end
    local former, finishedAt = unpack(call('HMGET', key, 'parentKey', 'finishedOn'))
    if former and former ~= parent and exists(former) then return {#jobs, OTHER_PARENT} end
    job.isOrphan = former and former ~= parent
    -- Its parent's id is not enough: that may have been an earlier job with the same id.
    if former == parent and not isNew[parent] then
      job.isSettled = call('HEXISTS', parent .. ':failed', key) == 1 or call('ZSCORE', parent .. ':unsuccessful', key)
      job.isKnown = job.isSettled or call('SISMEMBER', parent .. ':dependencies', key) == 1
        or call('HEXISTS', parent .. ':processed', key) == 1
    end
    job.id = header[2]
    job.mayBeBack = not former and not isNew[parent]
    job.hasCompleted = finishedAt and call('ZSCORE', header[1] .. 'completed', header[2])
    job.hasFailed, job.now = finishedAt and not job.hasCompleted, header[4]
  end
  isInCall[key] = true
end

for _, job in ipairs(jobs) do
  -- BullMQ's Python package ignores a child whose former parent is gone, and the new parent would wait for ever.
  if job.isOrphan then call('HSET', job.key, 'parentKey', job.parent) end
  -- A child that was removed and is added again starts afresh, so its parent forgets how it ended.
  if job.mayBeBack then
    call('HDEL', job.parent .. ':processed', job.key)
    call('HDEL', job.parent .. ':failed', job.key)
    call('ZREM', job.parent .. ':unsuccessful', job.key)
  end
end

local ids = {}
local function add(n)
  local name, first, _, header, data, options = unpack(ARGV, jobs[n].at, jobs[n].at + 5)
  ids[n] = bullmq[name]({unpack(KEYS, first, first + MOST_KEYS - 1)}, {header, data, options})
end

-- A child that has completed starts its parent if that waits for no other, so the others are attached first.
for n, job in ipairs(jobs) do
  if job.hasFailed and job.isSettled then
    ids[n], job.hasFailed = job.id, false -- its parent has dealt with that failure, and must not do so twice
  elseif not job.hasCompleted then
    add(n)
  end
end
for n, job in ipairs(jobs) do
  if job.hasCompleted then add(n) end
end

-- BullMQ makes a parent wait for a child that has failed already, whatever the child's options say of a failure.
for _, job in ipairs(jobs) do
  if job.hasFailed then
    local parent, reason = unpack(call('HMGET', job.key, 'parent', 'failedReason'))
    bullmq.failedChildHelper({}, {})(parent, job.key, reason or '', job.now)
  end
end

local digests = {}
for _, job in ipairs(jobs) do
  if job.parent and not job.isKnown then
    digests[job.parent] = digests[job.parent] or {}
    table.insert(digests[job.parent], ARGV[job.at + 2])
  end
end
-- The record is in parts, so that a handler which adds children one by one does not rewrite all of it each time.
for parent, added in pairs(digests) do
  local parts = tonumber(call('HGET', parent, orderField)) or 1
  local part = call('HGET', parent, orderField .. '.' .. parts) or ''
  if #part >= PART_BYTES then parts, part = parts + 1, '' end
  call('HSET', parent, orderField, parts, orderField .. '.' .. parts, part .. table.concat(added))
end
return ids
