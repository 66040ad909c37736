-- Move what is due or has expired to the waiting lists, then take from those in order.
-- KEYS: waiting, in flight and delayed, for each sub-queue, and last the claims.
-- ARGV: now, the visibility deadline, how many, the new owner, and 1 if expired messages may be taken back.
-- Returns for each message its sub-queue's index, from 0, the message, and its deliveries.
local STEP = 100

local function with_one_more_failure(message)
  local head, count, rest = string.match(message, '^({"@class":"[^"]*","failureCount":)(%d+)()')
  return head and head .. (tonumber(count) + 1) .. string.sub(message, rest) or message
end

-- The claims hash counts the deliveries of Oxherd's workers. A message that a Java worker abandoned uses an attempt.
local function requeue(from, waiting, has_expired)
  for _, message in ipairs(redis.call('ZRANGEBYSCORE', from, '-inf', ARGV[1], 'LIMIT', 0, STEP)) do
    need('ZREM', from, '')
    allow_writes_when_full()
    local has_failed = has_expired and redis.call('HEXISTS', claims, redis.sha1hex(message)) == 0
    redis.call('RPUSH', waiting, has_failed and with_one_more_failure(message) or message)
    redis.call('ZREM', from, message)
  end
end

allow_writes_when_full()  -- it also shows the caller that the server takes writes
local taken, dropped = {}, 0
for first = 1, #KEYS - 1, 3 do
  local waiting, in_flight, delayed = KEYS[first], KEYS[first + 1], KEYS[first + 2]
  if ARGV[5] == '1' then requeue(in_flight, waiting, true) end
  requeue(delayed, waiting, false)
  while #taken < tonumber(ARGV[3]) and dropped < STEP do
    local message = redis.call('LINDEX', waiting, 0)
    if not message then break end
    if #taken == 0 then
      need('LPOP', waiting)
      need('ZADD', in_flight, 0, '')
      need('HSET', claims, '', '')
      need('HINCRBY', claims, '', 1)
    end
    allow_writes_when_full()
    local deleted = is_deleted(message)
    -- A series whose deletion cannot be seen could never be ended, so it is not continued.
    if deleted == false then message = split_off_run(message, waiting, delayed, ARGV[1]) end
    local digest = redis.sha1hex(message)
    if deleted then
      redis.call('HDEL', claims, digest, digest .. ':owner')
      dropped = dropped + 1
    else
      redis.call('ZADD', in_flight, ARGV[2], message)
      redis.call('HSET', claims, digest .. ':owner', ARGV[4])
      taken[#taken + 1] = {(first - 1) / 3, message, redis.call('HINCRBY', claims, digest, 1)}
    end
    redis.call('LPOP', waiting)
  end
end
return taken
