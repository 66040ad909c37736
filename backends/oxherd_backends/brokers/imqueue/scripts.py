"""The Lua that changes a queue on one server. Every script takes the keys of `Shard.all_keys`."""

from oxherd_backends.connections.redis.rights import NEED
from oxherd_backends.connections.redis.script import Script

# A lease is named `<random>:<deliveries>`. Leases go by the server's clock, and delays, as in imqueue, by
# the clients'. Lua cannot edit a gzipped packet, so one that is put back has its deliveries noted by digest.
# A worker's scripts remove before they store: only then does Redis let them write when it is over maxmemory.
_SHARED = b"""
local ready, delayed, leases, held, deliveries, dead = unpack(KEYS)
local STEP, WEEK = 1000, 7 * 24 * 3600

local function server_time()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function note_deliveries(lease, packet, excused)
  redis.call('HSET', deliveries, redis.sha1hex(packet), string.match(lease, '%d+$') - excused)
  redis.call('EXPIRE', deliveries, WEEK)
end

local function need_to_note_deliveries()
  need('HSET', deliveries, '', '')
  need('EXPIRE', deliveries, WEEK)
end

local function end_lease(lease)
  need('ZREM', leases, lease)
  redis.call('HDEL', held, lease, lease .. ':excused')
  return redis.call('ZREM', leases, lease) == 1
end

-- The timer's expiry tells a Node process to promote the message.
local function enqueue(packet, now, timer, delay_ms)
  if delay_ms == '0' then return redis.call('LPUSH', ready, packet) end
  redis.call('ZADD', delayed, now + delay_ms, packet)
  redis.call('SET', timer, '', 'PX', delay_ms + 1)
end

local function need_to_enqueue(timer, delay_ms)
  if delay_ms == '0' then return need('LPUSH', ready, '') end
  need('ZADD', delayed, 0, '')
  need('SET', timer, '')
end

-- Returns when the next delayed message is due, or -1.
local function catch_up(now, may_take_back)
  local due = redis.call('ZRANGEBYSCORE', delayed, '-inf', now, 'LIMIT', 0, STEP)
  if #due > 0 then
    need('LPUSH', ready, '')
    redis.call('ZREMRANGEBYRANK', delayed, 0, #due - 1)
    redis.call('LPUSH', ready, unpack(due))
  end
  -- With leases at stake, a reply must show the caller that the server takes writes.
  if redis.call('EXISTS', leases) == 1 then redis.call('HDEL', held, '') end
  -- The caller's time is the earlier one if the server was frozen while this call waited.
  local expired_by = may_take_back == '1' and math.min(server_time(), now) or '-inf'
  for _, lease in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', expired_by, 'LIMIT', 0, STEP)) do
    local packet = redis.call('HGET', held, lease)
    local excused = redis.call('HEXISTS', held, lease .. ':excused')
    need('RPUSH', ready, '')
    need_to_note_deliveries()
    end_lease(lease)
    if packet then
      redis.call('RPUSH', ready, packet)
      note_deliveries(lease, packet, excused)
    end
  end
  local first = redis.call('ZRANGE', delayed, 0, 0, 'WITHSCORES')[2]
  return first and math.min(math.ceil(tonumber(first)), 1e14) or -1
end
"""


def _script(main: bytes) -> Script:
    return Script.of(NEED + _SHARED + main)


COUNT = _script(b"""
local next_due_at = catch_up(ARGV[1], ARGV[2])
return {
  redis.call('LLEN', ready), redis.call('ZCARD', leases), redis.call('ZCARD', delayed),
  redis.call('ZCOUNT', delayed, '-inf', ARGV[1]), redis.call('LLEN', dead), next_due_at,
}
""")

SEND = _script(b"""
for i = 2, #ARGV, 3 do need_to_enqueue(ARGV[i + 1], ARGV[i + 2]) end
for i = 2, #ARGV, 3 do enqueue(ARGV[i], ARGV[1], ARGV[i + 1], ARGV[i + 2]) end
""")

TAKE = _script(b"""
local now, limit, name, visibility_ms, is_safe, may_take_back = unpack(ARGV)
local next_due_at, taken = catch_up(now, may_take_back), {}
local deadline, any_came_back = server_time() + visibility_ms, redis.call('EXISTS', deliveries) == 1
need('ZADD', leases, 0, '')
need('HSET', held, '', '')
need('HGET', deliveries, '')
need('HDEL', deliveries, '')
for i, packet in ipairs(redis.call('RPOP', ready, limit) or {}) do
  local before = 0
  if any_came_back then
    local digest = redis.sha1hex(packet)
    before = redis.call('HGET', deliveries, digest) or 0
    redis.call('HDEL', deliveries, digest)
  end
  local lease = name .. i .. ':' .. (before + 1)
  redis.call('ZADD', leases, deadline, lease)
  if is_safe == '1' then redis.call('HSET', held, lease, packet) end
  taken[i] = {lease, packet}
end
return {next_due_at, taken}
""")

EXTEND = _script(b"""
local deadline, kept = server_time() + ARGV[1], {}
need('ZADD', leases, 0, '')
for i = 2, #ARGV do
  kept[i - 1] = redis.call('ZREM', leases, ARGV[i])
  if kept[i - 1] == 1 then redis.call('ZADD', leases, deadline, ARGV[i]) end
end
return kept
""")

EXCUSE = _script(b"""
for _, lease in ipairs(ARGV) do
  redis.call('HDEL', held, lease .. ':excused')
  if redis.call('HEXISTS', held, lease) == 1 then redis.call('HSET', held, lease .. ':excused', '') end
end
""")

# In the quick mode nobody else was given the message, so its worker may settle it however late.
SETTLE = _script(b"""
local lease, is_safe, action, packet, now, timer, delay_ms = unpack(ARGV)
if action == 'bury' then
  need('RPUSH', dead, '')
elseif action ~= 'ack' then
  need_to_enqueue(timer, delay_ms)
  if action == 'release' then need_to_note_deliveries() end
end
if not end_lease(lease) and is_safe == '1' then return 0 end
if action == 'bury' then
  redis.call('RPUSH', dead, packet)
elseif action == 'release' then
  note_deliveries(lease, packet, 0)
  enqueue(packet, now, timer, delay_ms)
elseif action == 'requeue' then
  enqueue(packet, now, timer, delay_ms)
end
return 1
""")
