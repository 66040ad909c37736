-- Move jobs from the back of `wait` to the front of `prioritized`, where they keep their order and their
-- precedence. KEYS: wait, prioritized. ARGV: how many. Returns how many it moved.
local ids = redis.call('LPOP', KEYS[1], ARGV[1]) or {}
local first = math.min(0, tonumber(redis.call('ZRANGE', KEYS[2], 0, 0, 'WITHSCORES')[2]) or 0)
for i, id in ipairs(ids) do redis.call('ZADD', KEYS[2], string.format('%d', first - i), id) end
return #ids
