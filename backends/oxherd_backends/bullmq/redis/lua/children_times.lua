-- For each job of KEYS: when it was added, and when it was last started. A time that is not stored is 0.
local times = {}
for i, key in ipairs(KEYS) do
  local stored = redis.call('HMGET', key, 'timestamp', 'processedOn')
  times[i] = {tonumber(stored[1]) or 0, tonumber(stored[2]) or 0}
end
return times
