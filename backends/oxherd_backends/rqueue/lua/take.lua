-- Move what is due or has expired to the waiting lists, then take from those in order.
-- KEYS: waiting, in flight and delayed, for each lane. ARGV: now, the visibility deadline, how many.
-- Returns pairs of a lane's index, from 0, and a message.
local STEP = 100

local function with_one_more_failure(message)
  local head, count, rest = string.match(message, '^({"@class":"[^"]*","failureCount":)(%d+)()')
  return head and head .. (tonumber(count) + 1) .. string.sub(message, rest) or message
end

local function requeue(from, waiting, has_failed)
  for _, message in ipairs(redis.call('ZRANGEBYSCORE', from, '-inf', ARGV[1], 'LIMIT', 0, STEP)) do
    redis.call('RPUSH', waiting, has_failed and with_one_more_failure(message) or message)
    redis.call('ZREM', from, message)
  end
end

local taken = {}
for first = 1, #KEYS, 3 do
  local waiting, in_flight, delayed = KEYS[first], KEYS[first + 1], KEYS[first + 2]
  requeue(in_flight, waiting, true)
  requeue(delayed, waiting, false)
  while #taken < tonumber(ARGV[3]) do
    local message = redis.call('LINDEX', waiting, 0)
    if not message then break end
    redis.call('ZADD', in_flight, ARGV[2], message)
    redis.call('LPOP', waiting)
    taken[#taken + 1] = {(first - 1) / 3, message}
  end
end
return taken
