-- What a Java listener does before it runs a message: it heeds a deletion, and repeats a periodic one.
local MESSAGE_HEAD = '^{"@class":"[^"]*","failureCount":%d+,"id":"([^"]*)","queueName":"([^"]*)"'
local GUARD_MS = 30 * 60 * 1000

local function may(...)
  return not redis.acl_check_cmd or redis.acl_check_cmd(...)
end

-- Returns nil if the user may not read Rqueue's metadata.
local function is_deleted(message)
  local id, queue = string.match(message, MESSAGE_HEAD)
  local key = id and '__rq::m-mdata::' .. queue .. '::' .. id
  if not (key and may('GET', key)) then return nil end
  local metadata = redis.pcall('GET', key)
  if type(metadata) == 'table' then return nil end
  return metadata and string.find(metadata, '"deleted":true', 1, true) ~= nil
end

-- Schedule a periodic message's next run, and return the message for this run alone, so that neither a retry
-- nor a replay starts a second series. The guard is Java's own, against a run that both sides schedule.
local function split_off_run(message, waiting, delayed, now)
  if string.sub(message, -11) == '"period":0}' then return message end
  local head, at, middle, period = string.match(message, '^(.*"processAt":)(%d+)(,.*"period":)(%d+)}$')
  if not (head and string.find(head, '"message":"{\\"msg\\":', 1, true)) then return message end
  local next_at = string.format('%d', at + period)
  local guard = waiting .. '::' .. string.match(message, MESSAGE_HEAD) .. '::sch::' .. next_at
  if not may('SET', guard, '') then return message end
  local lasts_ms = string.format('%d', math.max(0, next_at - now) + GUARD_MS)
  local is_first = redis.pcall('SET', guard, '1', 'NX', 'PX', lasts_ms)
  if is_first and is_first.err then return message end
  if is_first then
    local fresh = string.gsub(head, '"failureCount":%d+', '"failureCount":0', 1)
    redis.call('ZADD', delayed, next_at, fresh .. next_at .. middle .. period .. '}')
  end
  return head .. at .. middle .. '0}'
end

