-- The id and token of each active job that has a lock. KEYS: active. ARGV: key prefix.
local locks = {}
for _, id in ipairs(redis.call('LRANGE', KEYS[1], 0, -1)) do
  local token = redis.call('GET', ARGV[1] .. id .. ':lock')
  if token then locks[#locks + 1] = {id, token} end
end
return locks
